package removal

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
)

// awaitGone calls a machine Deleted when it, its Node and its volume attachments are gone.
func (p *pass) awaitGone(ctx context.Context) error {
	gone := func(t *target) bool {
		return t.State == v1.StateDeleting && t.machine == nil && (p.conn != nil || p.dissolving()) && !p.leavesWithCluster(t)
	}
	partial := slices.ContainsFunc(p.in(v1.StateDeleting), func(t *target) bool { return t.machine != nil && t.machine.Waiting.Partial })
	if partial {
		p.due(p.now.Add(5 * time.Second)) // no watch covers the rest of that wait's reason
	}
	if partial || len(p.where(gone)) > 0 {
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
	for _, t := range deleted {
		if t.nodeGone {
			p.memory.nodesGone.Insert(t.UID)
		}
		p.awaitOrphanedVolumes(t)
	}
	deleted = slices.DeleteFunc(deleted, func(t *target) bool { return len(t.blockers) > 0 })
	for _, t := range deleted {
		t.PodsLeft = 0
	}
	return p.move(ctx, v1.StateDeleted, deleted...)
}

// deleteNode removes a Node that has outlived its machine, as when the platform gave up on it.
func (p *pass) deleteNode(ctx context.Context, t *target) error {
	// On bare metal, the host may be back under its old name and provider ID while its old volumes still detach.
	reused := func(m *fleet.Machine) bool { return t.ProviderID != "" && m.ProviderID == t.ProviderID }
	// A Machine that goes while its cluster is paused was not deleted by the platform, so its VM may be running.
	if t.Node == "" || p.dissolving() || p.cluster.Paused || slices.ContainsFunc(p.cluster.Machines, reused) {
		return nil
	}
	nodes := p.conn.Client.CoreV1().Nodes()
	node, err := nodes.Get(ctx, t.Node, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return p.releaseOrphans(ctx, t)
	}
	// Only a provider ID proves that the name has not passed to a new VM.
	if err != nil || t.ProviderID == "" || node.Spec.ProviderID != t.ProviderID {
		return err
	}
	// That Node may also register before its Machine has the provider ID.
	if p.memory.nodesGone.Has(t.UID) && node.DeletionTimestamp == nil {
		return nil
	}
	if len(node.Finalizers) > 0 {
		t.wait(fleet.Wait{Cause: v1.CauseFinalizer, Object: node.Finalizers[0], For: "the VM is gone, and finalizer " + node.Finalizers[0] + " holds its Node",
			Remedies: v1.Remedies{fleet.Manually("mend that finalizer's controller, or remove the finalizer from Node " + node.Name)}})
	}
	if node.DeletionTimestamp == nil {
		if err := nodes.Delete(ctx, node.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &node.UID}}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return p.releaseOrphans(ctx, t)
}

// releaseOrphans frees the pods and volumes that the destroyed VM still holds.
func (p *pass) releaseOrphans(ctx context.Context, t *target) error {
	t.nodeGone = true
	// An adopted Machine that went before its drain was done did not go the usual way, and its VM may be running.
	if p.Spec.Action == v1.ActionAdopt && t.Since(v1.StateDetaching).IsZero() {
		return nil
	}
	volumes, err := drain.ReleaseOrphans(ctx, p.conn.Client, p.world, t.Node)
	t.attached = volumes
	return err
}

func (p *pass) awaitOrphanedVolumes(t *target) {
	if len(t.attached) == 0 {
		return
	}
	// The platform's settings have gone with the machine, so the plan's record of them stands in.
	s := policy.Resolve(p.Spec.Action, p.Spec.Drain, p.policyOf(t), policy.InheritedVolumeSettings(t.planned))
	since := t.Since(v1.StateDetaching)
	if since.IsZero() {
		since = t.Since(v1.StateDeleting)
	}
	if !s.WaitForVolumes || (s.VolumeTimeout > 0 && p.due(since.Add(s.VolumeTimeout))) {
		return
	}
	for _, v := range t.attached {
		t.wait(p.volumeWait(v))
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
