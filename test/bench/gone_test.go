package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/test/rig"
)

// timeUntilGone times remove from its start until the last target's Machine is gone, which may be before it returns.
func timeUntilGone(b *testing.B, p *rig.Pool, targets []rig.Machine, remove func()) time.Duration {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.Context(), 10*time.Minute)
	defer cancel()
	list := machineList()
	rig.Check(b, p.Management.List(ctx, list, client.InNamespace(p.Namespace), client.MatchingLabels{rig.PoolLabel: p.Name}))
	var ended time.Time
	gone := make(chan error, 1)
	go func() {
		err := awaitGone(ctx, p, targets, list.ResourceVersion)
		ended = time.Now()
		gone <- err
	}()
	began := time.Now()
	remove()
	rig.Check(b, <-gone)
	p.Expect(rig.Removed(targets...))
	return ended.Sub(began)
}

// awaitGone resumes its watch, since the API server ends one that falls behind in a burst.
func awaitGone(ctx context.Context, p *rig.Pool, targets []rig.Machine, version string) error {
	left := sets.New[string]()
	for _, m := range targets {
		left.Insert(m.Name)
	}
	follow := func() error {
		w, err := p.Management.Watch(ctx, machineList(), client.InNamespace(p.Namespace), client.MatchingLabels{rig.PoolLabel: p.Name},
			&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: version}})
		if err != nil {
			return err
		}
		defer w.Stop()
		for e := range w.ResultChan() {
			machine, ok := e.Object.(metav1.Object)
			if !ok {
				return apierrors.FromObject(e.Object)
			}
			version = machine.GetResourceVersion()
			if e.Type == watch.Deleted && left.Delete(machine.GetName()).Len() == 0 {
				return nil
			}
		}
		return ctx.Err()
	}
	for left.Len() > 0 {
		if err := follow(); err != nil {
			return fmt.Errorf("waiting for %d machines of pool %s to go: %w", left.Len(), p.Name, err)
		}
	}
	return nil
}

func machineList() *metav1.PartialObjectMetadataList {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(rig.MachineKind)
	return list
}
