package soak

import (
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/nodeshed/nodeshed/test/mutant"
	"github.com/nodeshed/nodeshed/test/rig"
)

// barriers go by the names in test/mutant, which has the edits that take each out.
var barriers = []barrier{
	{platform: "Rancher", name: "the wait for earlier scale-downs", pool: lateRendering, ambush: sameMachineByRecipe},
	{platform: "ClusterAPI", name: "the pool lock", lagging: "machinedeployments kubeadmcontrolplanes", ambush: overtakenAtTheDecrement},
	{platform: "ClusterAPI", name: "the pause", lagging: "machinedeployments kubeadmcontrolplanes", ambush: justRemove},
	{platform: "ClusterAPI", name: "the wait for the pause", lagging: "machinedeployments kubeadmcontrolplanes", ambush: justRemove},
	{platform: "ClusterAPI", name: "the hook", ambush: slowAfterDeleting},
	{platform: "ClusterAPI", name: "the wait for the phase Deleting", lagging: "machines", ambush: justRemove},
	{platform: "ClusterAPI", name: "the wait for the set", lagging: "machinesets", ambush: justRemove},
	{platform: "Rancher", name: "the wait for the deployment", pool: lateRendering, ambush: justRemove},
	{platform: "ClusterAPI", name: "the marker in the decrement's write", ambush: decrementsReplyLost},

	// These are the same on every platform.
	{platform: "ClusterAPI", name: "the marker in the growth's write", ambush: growthsReplyLost},
	{platform: "ClusterAPI", name: "the voiding of late writes", ambush: markLandsAfterACancel},
	{platform: "ClusterAPI", name: "the wait for volumes", pool: withAVolume, ambush: justRemove},
	{platform: "ClusterAPI", name: "the wait for the drain", pool: withABlockedPod, ambush: removeOrGiveUp},
	{platform: "Rancher", name: "the quorum guard", pool: etcdWithADeadMember, ambush: justRemove},

	{platform: kubeadm, name: "the wait for its controller to see the deletion", lagging: "machines", ambush: threeToOne},
	{platform: kubeadm, name: "the wait for its controller to see the size", lagging: "machinedeployments kubeadmcontrolplanes", ambush: threeToOne},
	{platform: kubeadm, name: "the finalizer between its two deletions", ambush: downBetweenDeletions},

	{platform: "Gardener", name: "the pool lock", ambush: overtakenAtTheDeletion},
	{platform: "Gardener", name: "the wait for a steady pool", pool: stalledRollout, ambush: removeAnOldMachineOrGiveUp},
	{platform: "Gardener", name: "the pause", ambush: rolloutOnceDeleted},
	{platform: "Gardener", name: "the wait for the pause", ambush: rolloutOnItsWay},
	{platform: "Gardener", name: "the fence", ambush: justRemove},
	{platform: "Gardener", name: "the finalizer", ambush: downAfterDeleting},
	{platform: "Gardener", name: "the wait for the machine to go", lagging: "machines", ambush: justRemove},
	{platform: "Gardener", name: "the wait for the set", lagging: "machinedeployments kubeadmcontrolplanes", ambush: justRemove},
	{platform: "Gardener", name: "the bystander guard", lagging: "machines", ambush: replaceWhileTheSetChanges},
	{platform: "Gardener", name: "the marker in the decrement's write", ambush: scaledUpAndReplyLost},

	{platform: "Karpenter", name: "the pool lock", pool: withoutANodeBudget, ambush: overtakenAtTheDeletion},
	{platform: "Karpenter", name: "the wait for a steady pool", pool: stalledRollout, ambush: removeAnUntouchedMachineOrGiveUp},
	{platform: "Karpenter", name: "the fence", ambush: slowAfterDeleting},
	{platform: "Karpenter", name: "the wait for the fence", lagging: "nodepools", ambush: justRemove},
	{platform: "Karpenter", name: "the note before the deletion", ambush: downAfterDeleting},
	{platform: "Karpenter", name: "the voiding of a late deletion", ambush: deletionLandsAfterACancel},
	{platform: "Karpenter", name: "the wait for the count", lagging: "nodeclaims", pool: withANodeThatLooksBusy, ambush: justRemove},
	{platform: "Karpenter", name: "the marker in the decrement's write", ambush: scaledUpAndReplyLost},
}

var building sync.Mutex

func buildMutant(t *testing.T, b barrier) string {
	t.Helper()
	building.Lock()
	defer building.Unlock()
	dir := t.TempDir()
	overlay := rig.Must(rig.Must(mutant.Without(b.platform, b.name))(t).Overlay(rig.Root(), dir))(t)
	binary := filepath.Join(dir, "nodeshed")
	if out, err := exec.Command("go", "-C", rig.Root(), "build", "-overlay", overlay, "-ldflags=-s -w", "-o", binary, "./cmd/nodeshed").CombinedOutput(); err != nil {
		t.Fatalf("building the mutant: %v\n%s", err, out)
	}
	return binary
}
