package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
)

// rereadEvery is for a wait whose whole reason no watch covers.
const rereadEvery = 5 * time.Second

// awaitDeletion calls a machine Deleted when it, its Node and its volume attachments are gone.
func (d *decider) awaitDeletion() Action {
	deleting := d.in(v1.StateDeleting)
	gone := filter(deleting, func(t *target) bool {
		return t.Machine == nil && (d.Connected || d.clusterGoing()) && !d.leavesWithCluster(t)
	})
	partial := slices.ContainsFunc(deleting, func(t *target) bool { return t.Machine != nil && t.Machine.Waiting.Partial })
	if partial || (d.Results.Refresh != nil && len(gone) < len(deleting)) {
		d.wake(d.Now.Add(rereadEvery))
	}
	if partial || len(gone) > 0 {
		if action, fresh := d.refresh(); !fresh {
			return action
		}
	}
	for _, t := range deleting {
		if t.Machine != nil && t.Machine.Deleting && len(t.blockers) == 0 && (t.message == "" || t.Machine.Waiting.Cause != "") {
			t.wait(t.Machine.Waiting)
		}
	}
	if action, done := d.cleanUp(filter(gone, d.mayHaveLeftovers)); !done {
		return action
	}
	deleted := filter(gone, func(t *target) bool { return len(t.blockers) == 0 })
	for _, t := range deleted {
		t.PodsLeft = 0
	}
	return d.move(v1.StateDeleted, deleted...)
}

func (d *decider) mayHaveLeftovers(t *target) bool {
	// A Machine that goes while its cluster is paused was not deleted by the platform, so its VM may be running.
	if t.Node == "" || d.clusterGoing() || d.Cluster.Paused {
		return false
	}
	// On bare metal, the host may be back under its old name and provider ID while its old volumes still detach.
	return t.ProviderID == "" || !slices.ContainsFunc(d.Cluster.Machines, func(m *fleet.Machine) bool { return m.ProviderID == t.ProviderID })
}

// cleanUp removes the Nodes that have outlived their machines, as when the platform gave up on them, and frees
// the pods and volumes that the destroyed VMs still hold. Once it is done, the targets' blockers say what is left.
func (d *decider) cleanUp(gone []*target) (action Action, done bool) {
	reads, result := d.Results.GetNodes, d.Results.CleanUp
	switch {
	case len(gone) == 0:
		return nil, true
	case reads == nil:
		return GetNodes{Machines: refs(gone)}, false
	case d.failed(reads.Err), result != nil && d.failed(result.Err):
		return nil, false
	}
	var left []Leftovers
	for _, t := range gone {
		live, read := reads.Nodes[t.UID]
		if !read {
			d.wake(d.Now)
			return nil, false
		}
		if !d.ownsNodeName(t, live.Node) {
			continue
		}
		left = append(left, d.leftoversOf(t, live.Node))
		if result != nil {
			d.Memory.nodesGone[t.UID] = true
			d.awaitOrphanedVolumes(t, result.Attached[t.UID])
		}
	}
	if len(left) > 0 && result == nil {
		return CleanUp{Nodes: left}, false
	}
	return nil, true
}

// ownsNodeName reports whether whatever is left under a node's name is the destroyed VM's, and not a new one's.
func (d *decider) ownsNodeName(t *target, node *corev1.Node) bool {
	switch {
	case node == nil:
		return true
	case t.ProviderID == "" || node.Spec.ProviderID != t.ProviderID:
		return false
	case node.DeletionTimestamp != nil:
		return true
	}
	// A new Node with that provider ID may register before its Machine shows it. The read is older than this reconcile's own deletion.
	justDeleted := d.Results.CleanUp.includes(t.UID)
	return justDeleted || !d.Memory.nodesGone[t.UID]
}

func (d *decider) leftoversOf(t *target, node *corev1.Node) Leftovers {
	// An adopted Machine that went before its drain was done did not go the usual way, and its VM may be running.
	left := Leftovers{Machine: t.UID, Node: t.Node, ReleaseOrphans: d.spec.Action != v1.ActionAdopt || !t.Since(v1.StateDetaching).IsZero()}
	if node == nil {
		return left
	}
	if node.DeletionTimestamp == nil {
		left.NodeUID = node.UID
	}
	if len(node.Finalizers) > 0 {
		t.wait(fleet.Wait{Cause: v1.CauseFinalizer, Object: node.Finalizers[0], For: "the VM is gone, and finalizer " + node.Finalizers[0] + " holds its Node",
			Remedies: v1.Remedies{fleet.Manually("fix that finalizer's controller, or remove the finalizer from Node " + node.Name)}})
	}
	return left
}

func (d *decider) awaitOrphanedVolumes(t *target, attached []drain.Volume) {
	if len(attached) == 0 {
		return
	}
	// The platform's settings have gone with the machine, so the plan's record of them stands in.
	s := policy.Resolve(d.spec.Action, d.spec.Drain, d.policyOf(t), policy.InheritedVolumeSettings(t.planned))
	since := t.Since(v1.StateDetaching)
	if since.IsZero() {
		since = t.Since(v1.StateDeleting)
	}
	if !s.WaitForVolumes || (s.VolumeTimeout > 0 && d.due(since.Add(s.VolumeTimeout))) {
		return
	}
	for _, v := range attached {
		t.wait(d.volumeWait(v))
	}
}
