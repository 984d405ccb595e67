package store

import (
	"context"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// stuckCache is a stand-in for a cache that has stopped catching up.
type stuckCache []v1.NodeRemoval

func (c stuckCache) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	for _, r := range c {
		if r.Name == key.Name {
			r.DeepCopyInto(into.(*v1.NodeRemoval))
			return nil
		}
	}
	return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

func (c stuckCache) List(_ context.Context, into client.ObjectList, opts ...client.ListOption) error {
	selector, list := new(client.ListOptions).ApplyOptions(opts).LabelSelector, into.(*v1.NodeRemovalList)
	for _, r := range c {
		if selector.Matches(labels.Set(r.Labels)) {
			list.Items = append(list.Items, r)
		}
	}
	return nil
}

func record(name, version string, phase v1.Phase, options ...func(*v1.NodeRemoval)) v1.NodeRemoval {
	r := v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name, UID: types.UID(name), ResourceVersion: version},
		Status: v1.NodeRemovalStatus{Phase: phase, Machines: []v1.MachineStatus{{}}}}
	for _, option := range options {
		option(&r)
	}
	return r
}

func labelled(r *v1.NodeRemoval) { r.Labels = map[string]string{v1.LabelFinished: "true"} }

func unconfirmed(r *v1.NodeRemoval) {
	r.Annotations = map[string]string{v1.AnnotationUnconfirmed: "true"}
}

func summary(removals []v1.NodeRemoval) (s string) {
	for _, r := range removals {
		s += r.Name + "@" + r.ResourceVersion + " "
	}
	return s
}

func TestAListHasTheLastWritesAndNoLabelledRecord(t *testing.T) {
	s := New(nil, stuckCache{record("old", "1", v1.PhaseSucceeded, labelled), record("behind", "2", v1.PhasePending),
		record("ahead", "10", v1.PhaseRunning), record("copied", "3", v1.PhasePending, labelled)}, clock.RealClock{})
	for _, name := range []string{"behind", "ahead", "copied", "deleted by force"} {
		s.remember(new(record(name, "9", v1.PhaseRunning)))
	}
	if got, err := s.List(t.Context(), "a", false); err != nil || summary(got) != "ahead@10 behind@9 copied@9 " {
		t.Errorf("got %s and %v", summary(got), err)
	}
}

func TestPromisedGoesByWhatTheCallersWereTold(t *testing.T) {
	s := New(nil, stuckCache{record("late", "1", "", unconfirmed), record("confirming", "2", "", unconfirmed),
		record("done", "9", v1.PhaseSucceeded, labelled)}, clock.RealClock{})
	for _, name := range []string{"confirming", "done", "uncached"} {
		s.created[types.NamespacedName{Namespace: "a", Name: name}] = creation{removal: new(record(name, "2", "", unconfirmed))}
	}
	if got, err := s.ListWithCreated(t.Context(), "a"); err != nil || summary(got) != "confirming@2 uncached@2 " {
		t.Errorf("got %s and %v", summary(got), err)
	}
}

func TestAFinishedRemovalIsConsultedWhileOneThatRanBesideItRuns(t *testing.T) {
	finished := record("finished", "1", v1.PhaseSucceeded)
	finished.Status.FinishedAt = new(metav1.Unix(100, 0))
	created := func(second int64) func(*v1.NodeRemoval) {
		return func(r *v1.NodeRemoval) { r.CreationTimestamp = metav1.NewTime(time.Unix(second, 0)) }
	}
	for name, c := range map[string]struct {
		peer v1.NodeRemoval
		want bool
	}{
		"it still runs":      {record("peer", "1", v1.PhaseRunning, created(100)), true},
		"it came afterwards": {record("peer", "1", v1.PhaseRunning, created(101)), false},
		"it has ended too":   {record("peer", "1", v1.PhaseFailed, created(50)), false},
		"it is elsewhere":    {record("peer", "1", v1.PhaseRunning, created(50), func(r *v1.NodeRemoval) { r.Spec.Cluster = "other" }), false},
	} {
		if got, err := New(nil, stuckCache{finished, c.peer}, clock.RealClock{}).NeededByRunningPeer(t.Context(), &finished); err != nil || got != c.want {
			t.Errorf("%s: got %t and %v", name, got, err)
		}
	}
}

// deaf is a stand-in for an API server that takes a status, and whose reply is lost.
type deaf struct {
	client.Client
	stored v1.NodeRemoval
}

type deafStatus struct {
	client.SubResourceWriter
	server *deaf
}

func (d *deaf) Status() client.SubResourceWriter { return deafStatus{server: d} }

func (d *deaf) Get(ctx context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	return stuckCache{d.stored}.Get(ctx, key, into)
}

func (d deafStatus) Update(_ context.Context, obj client.Object, _ ...client.SubResourceUpdateOption) error {
	d.server.stored = *obj.(*v1.NodeRemoval)
	d.server.stored.ResourceVersion = "2"
	return context.DeadlineExceeded
}

func TestAListHasAWriteWhoseReplyWasLost(t *testing.T) {
	r := record("r", "1", v1.PhaseRunning)
	s := New(&deaf{}, stuckCache{r}, clock.RealClock{})
	if _, err := s.UpdateStatus(t.Context(), &r, &r.Status); err == nil {
		t.Fatal("the write was answered")
	}
	if got, err := s.List(t.Context(), "a", false); err != nil || summary(got) != "r@2 " {
		t.Errorf("got %s and %v", summary(got), err)
	}
}
