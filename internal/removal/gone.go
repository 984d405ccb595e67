package removal

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
)

// awaitGone calls a machine Deleted when both it and its Node are gone.
func (p *pass) awaitGone(ctx context.Context) error {
	gone := func(t *target) bool {
		return t.State == v1.StateDeleting && t.machine == nil && (p.conn != nil || p.dissolving())
	}
	if len(p.where(gone)) > 0 {
		if err := p.confirm(ctx); err != nil {
			return err
		}
	}
	for _, t := range p.in(v1.StateDeleting) {
		if t.machine != nil && t.machine.Deleting && (t.message == "" || t.machine.Waiting.Cause != "") && len(t.blockers) == 0 {
			t.wait(t.machine.Waiting)
		}
	}
	deleted := p.where(gone)
	if err := each(deleted, func(t *target) error { return p.deleteNode(ctx, t) }); err != nil {
		return err
	}
	deleted = slices.DeleteFunc(deleted, func(t *target) bool { return len(t.blockers) > 0 })
	for _, t := range deleted {
		t.PodsLeft = 0
	}
	if err := p.move(ctx, v1.StateDeleted, deleted...); err != nil {
		return err
	}
	p.awaitReplacements()
	return nil
}

// deleteNode removes a Node that has outlived its machine, as when the platform gave up on it.
func (p *pass) deleteNode(ctx context.Context, t *target) error {
	if t.Node == "" || p.dissolving() {
		return nil
	}
	nodes := p.conn.Client.CoreV1().Nodes()
	node, err := nodes.Get(ctx, t.Node, metav1.GetOptions{})
	// Only a provider ID proves that the name has not passed to a new VM.
	if err != nil || t.ProviderID == "" || node.Spec.ProviderID != t.ProviderID {
		return client.IgnoreNotFound(err)
	}
	if len(node.Finalizers) > 0 {
		t.wait(fleet.Wait{Cause: v1.CauseFinalizer, Object: node.Finalizers[0], For: "the VM is gone, and finalizer " + node.Finalizers[0] + " holds its Node",
			Remedy: "mend that finalizer's controller, or remove the finalizer from Node " + node.Name})
	}
	if node.DeletionTimestamp != nil {
		return nil
	}
	return client.IgnoreNotFound(nodes.Delete(ctx, node.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &node.UID}}))
}

// noReplacement stands for the replacement where the pool has reached its size without one.
const noReplacement = "none needed"

func (p *pass) unreplaced(t *target) bool {
	return p.Spec.Action == v1.ActionReplace && t.State == v1.StateDeleted && t.Replacement == ""
}

// awaitReplacements pairs each replaced machine with a healthy one that its pool did not have before.
func (p *pass) awaitReplacements() {
	for _, t := range p.where(p.unreplaced) {
		if p.dissolving() || p.cluster.Pool(t.Pool) == nil {
			t.Replacement = noReplacement
			continue
		}
		before := p.Status.Pools[slices.IndexFunc(p.Status.Pools, func(s v1.PoolStatus) bool { return s.Name == t.Pool })].Siblings
		healthy, coming := 0, "the pool to create one"
		for _, m := range p.cluster.MachinesOf(t.Pool) {
			_, old := before[siblingKey(m.UID)]
			spare := !old && !m.Deleting && len(p.where(func(o *target) bool { return o.UID == m.UID || o.Replacement == m.Name })) == 0
			if !plan.Healthy(m, p.world) {
				if spare {
					coming = fmt.Sprintf("%s (%s)", m.Name, m.Phase)
				}
			} else if healthy++; spare && t.Replacement == "" {
				t.Replacement = m.Name
			}
		}
		if t.Replacement == "" && healthy >= int(p.cluster.Pool(t.Pool).Desired) {
			t.Replacement = noReplacement
		}
		if t.Replacement == "" {
			t.message = "waiting for its replacement: " + coming
		}
	}
}

// deletePool deletes the pool itself, once its machines are gone.
func (p *pass) deletePool(ctx context.Context) error {
	if !p.poolRemains() || p.stopping() != nil || len(p.in(v1.StateDeleted)) < len(p.targets) || p.Status.Pools[0].Commit != nil {
		return nil
	}
	if err := p.confirm(ctx); err != nil || !p.poolRemains() {
		return err
	}
	status := &p.Status.Pools[0]
	pool := p.cluster.Pool(status.Name)
	if machines := p.cluster.MachinesOf(pool.Name); len(machines) > 0 || pool.Desired > 0 {
		return p.stop(ctx, reasonPoolChanged, fmt.Sprintf("pool %s has grown meanwhile (size %d, %s), so it was not deleted; ask again",
			pool.Name, pool.Desired, text.Count(len(machines), "machine")))
	}
	status.Deleting = true
	if err := p.save(ctx); err != nil {
		return err
	}
	if err := p.current(ctx); err != nil {
		return err
	}
	return p.cluster.Via.DeletePool(ctx, p.cluster.Key, pool)
}

// poolRemains reports whether the removal is to delete a pool that is still there.
func (p *pass) poolRemains() bool {
	if p.Spec.Pool == nil || p.cluster == nil || len(p.Status.Pools) == 0 {
		return false
	}
	pool, planned := p.cluster.Pool(p.Status.Pools[0].Name), p.Status.Pools[0].Object
	// A layer's pool has no object while its size is zero.
	return pool != nil && (pool.Object.UID == planned.UID || pool.Object.UID == "" || planned.UID == "")
}
