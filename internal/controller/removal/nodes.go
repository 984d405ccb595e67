package removal

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/lifecycle"
)

// This file has the actions that write to the workload cluster.

func (r *run) cordon(ctx context.Context, a lifecycle.Cordon) map[types.UID]lifecycle.CordonResult {
	current := sync.OnceValue(func() error { return r.checkCurrent(ctx) })
	failures := make([]error, len(a.Nodes))
	_ = inParallel(a.Nodes, func(i int, n lifecycle.NodeClosure) error { // each node has its own result
		failures[i] = drain.Cordon(ctx, r.conn.Client, n.Node, n.Closure, current)
		return nil
	})
	results := map[types.UID]lifecycle.CordonResult{}
	for i, n := range a.Nodes {
		results[n.Machine] = lifecycle.CordonResult{Excluded: n.Exclude, Err: failures[i]}
	}
	return results
}

func (r *run) inspectDrain(a lifecycle.InspectDrain) *lifecycle.Inspection {
	pass := &a.Pass
	pass.API, pass.Evictor = r.conn.Client, r.state.evictor
	found := map[types.UID]*drain.Target{}
	var targets []*drain.Target
	for _, uid := range a.Order {
		found[uid] = new(a.Targets[uid])
		targets = append(targets, found[uid])
	}
	pass.Look(targets)
	r.inspected = pass
	return &lifecycle.Inspection{Targets: found, Counted: pass.UnaccountedDisruptions, Acts: pass.Acts(), Surges: pass.Surges(), WakeAt: pass.WakeAt}
}

func (r *run) evict(ctx context.Context, a lifecycle.Evict) error {
	if err := r.announce(ctx, a.Overrides); err != nil {
		return err
	}
	if r.inspected.Scales() {
		if err := r.checkCurrent(ctx); err != nil {
			return err
		}
	}
	return r.inspected.Act(ctx)
}

func (r *run) undo(ctx context.Context, a lifecycle.Undo) error {
	if len(a.Surging)+len(a.Uncordoned) > 0 {
		// An earlier status write may record these nodes as released, and annotating them again could then leak the annotation.
		if err := r.fenceStatus(ctx, "undoing its changes"); err != nil {
			return err
		}
	}
	// One at a time, since nodes share Deployments.
	for _, node := range a.Surging {
		if err := drain.FenceEvictions(ctx, r.conn.Client, r.observed.Workload, node.Name, r.owner()); err != nil {
			return err
		}
		if err := drain.ReserveSurges(ctx, r.conn.Client, r.observed.Workload, node, a.Leaving, r.owner()); err != nil {
			return err
		}
	}
	if err := inParallel(a.Uncordoned, func(_ int, node string) error { return drain.Reserve(ctx, r.conn.Client, node, r.owner()) }); err != nil {
		return err
	}
	return r.restoreNodes(ctx, a.Restore)
}

func (r *run) restore(ctx context.Context, a lifecycle.Restore) error {
	if err := drain.EndSurges(ctx, r.conn.Client, r.observed.Workload, r.owner()); err != nil {
		return err
	}
	return r.restoreNodes(ctx, a.Nodes)
}

func (r *run) restoreNodes(ctx context.Context, nodes []lifecycle.NodeRestore) error {
	return inParallel(nodes, func(_ int, n lifecycle.NodeRestore) error {
		return drain.Restore(ctx, r.conn.Client, n.Node, r.owner(), n.KeepCordon)
	})
}

func (r *run) cleanUp(ctx context.Context, a lifecycle.CleanUp) *lifecycle.CleanUpResult {
	attached := make([][]drain.Volume, len(a.Nodes))
	err := inParallel(a.Nodes, func(i int, left lifecycle.Leftovers) (err error) {
		if left.NodeUID != "" {
			err = r.conn.Client.CoreV1().Nodes().Delete(ctx, left.Node, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &left.NodeUID}})
		}
		if err = client.IgnoreNotFound(err); err == nil && left.ReleaseOrphans {
			attached[i], err = drain.ReleaseOrphans(ctx, r.conn.Client, r.observed.Workload, left.Node)
		}
		return err
	})
	result := &lifecycle.CleanUpResult{Attached: map[types.UID][]drain.Volume{}, Err: err}
	for i, left := range a.Nodes {
		result.Attached[left.Machine] = attached[i]
	}
	return result
}
