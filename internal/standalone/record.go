package standalone

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// record implements store.Client for one NodeRemoval that is kept in memory. There are no others, and no PoolPolicies.
type record struct {
	// changed and announced are called in the order of the writes.
	changed   func(before, after *v1.NodeRemoval)
	announced func(*corev1.Event)

	mu sync.Mutex
	// removal is replaced by each write, and never modified.
	removal *v1.NodeRemoval
	version int
}

func (r *record) current() *v1.NodeRemoval {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.removal
}

// write fails with a conflict unless from, if given, is the current version. It then fills from with the result.
func (r *record) write(from *v1.NodeRemoval, change func(*v1.NodeRemoval)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	before, after := r.removal, r.removal.DeepCopy()
	if from != nil && from.ResourceVersion != before.ResourceVersion {
		return apierrors.NewConflict(v1.GroupVersion.WithResource("noderemovals").GroupResource(), before.Name, errors.New("it has changed"))
	}
	change(after)
	r.version++
	after.ResourceVersion, r.removal = strconv.Itoa(r.version), after
	if from != nil {
		after.DeepCopyInto(from)
	}
	r.changed(before, after)
	return nil
}

func (r *record) cancel() {
	_ = r.write(nil, func(removal *v1.NodeRemoval) { // it has no version to conflict with
		removal.Spec.Cancel = true
		removal.Generation++
	})
}

func unsupported(verb string, obj client.Object) error {
	return fmt.Errorf("a bug in nodeshed: a drain without an operator cannot %s a %T", verb, obj)
}

func (r *record) Get(_ context.Context, _ client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	into, ok := obj.(*v1.NodeRemoval)
	if !ok {
		return unsupported("read", obj)
	}
	r.current().DeepCopyInto(into)
	return nil
}

func (r *record) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	if into, ok := list.(*v1.NodeRemovalList); ok {
		into.Items = []v1.NodeRemoval{*r.current().DeepCopy()}
	}
	return nil
}

func (r *record) Create(_ context.Context, obj client.Object, _ ...client.CreateOption) error {
	event, ok := obj.(*corev1.Event)
	if !ok {
		return unsupported("create", obj)
	}
	r.announced(event)
	return nil
}

// Patch is given the metadata as it is to be, which is all that the store patches.
func (r *record) Patch(_ context.Context, obj client.Object, _ client.Patch, _ ...client.PatchOption) error {
	next, ok := obj.(*v1.NodeRemoval)
	if !ok {
		return unsupported("patch", obj)
	}
	return r.write(next, func(removal *v1.NodeRemoval) { next.ObjectMeta.DeepCopyInto(&removal.ObjectMeta) })
}

func (*record) Delete(_ context.Context, obj client.Object, _ ...client.DeleteOption) error {
	return unsupported("delete", obj)
}

func (r *record) Status() client.SubResourceWriter { return status{record: r} }

// status has only Update, which is all that the store uses.
type status struct {
	client.SubResourceWriter
	record *record
}

func (s status) Update(_ context.Context, obj client.Object, _ ...client.SubResourceUpdateOption) error {
	next, ok := obj.(*v1.NodeRemoval)
	if !ok {
		return unsupported("update", obj)
	}
	return s.record.write(next, func(removal *v1.NodeRemoval) { next.Status.DeepCopyInto(&removal.Status) })
}
