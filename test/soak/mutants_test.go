package soak

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nodeshed/nodeshed/test/rig"
)

var barriers = []barrier{
	{platform: "Rancher", name: "the wait for earlier scale-downs", pool: lateRendering, ambush: sameMachineByRecipe,
		without: []edit{{"clusterapi/commit.go", "c.awaitSteady, ", ""}}},
	{platform: "ClusterAPI", name: "the turn", lagging: "machinedeployments kubeadmcontrolplanes", ambush: overtakenAtTheDecrement,
		without: []edit{{"clusterapi/steps.go", "taken && holder", "false && taken && holder"}}},
	{platform: "ClusterAPI", name: "the pause", lagging: "machinedeployments kubeadmcontrolplanes", ambush: justRemove,
		without: []edit{{"clusterapi/steps.go", "a[pausedAnnotation] = byCommit", ""}, {"clusterapi/commit.go", "c.awaitPause, ", ""}}},
	{platform: "ClusterAPI", name: "the wait for the pause", lagging: "machinedeployments kubeadmcontrolplanes", ambush: justRemove,
		without: []edit{{"clusterapi/commit.go", "c.awaitPause, ", ""}}},
	{platform: "ClusterAPI", name: "the hook", ambush: slowAfterDeleting,
		without: []edit{{"clusterapi/keys.go", `preTerminateHooks + "nodeshed"`, `"example.com/no-hook"`}}},
	{platform: "ClusterAPI", name: "the wait for the phase Deleting", lagging: "machines", ambush: justRemove,
		without: []edit{{"clusterapi/commit.go", "c.awaitDeleting, ", ""}}},
	{platform: "ClusterAPI", name: "the wait for the set", lagging: "machinesets", ambush: justRemove,
		without: []edit{{"clusterapi/commit.go", "c.awaitSets, ", ""}}},
	{platform: "Rancher", name: "the wait for the deployment", pool: lateRendering, ambush: justRemove,
		without: []edit{{"clusterapi/commit.go", "c.awaitFollowed, ", ""}}},
	{platform: "ClusterAPI", name: "the marker in the decrement's write", ambush: decrementsReplyLost,
		without: []edit{{"clusterapi/size.go", "return s.write(ctx, to, ",
			"if err := s.write(ctx, to); err != nil {\nreturn err\n}\nreturn crd.Patch(ctx, s.Client, s.Object, "}}},

	// These are the same on every platform.
	{platform: "ClusterAPI", name: "the voiding of late writes", ambush: markLandsAfterACancel,
		without: []edit{{"crd/bump.go", "if needed {", "if false {"}}},
	{platform: "ClusterAPI", name: "the wait for volumes", pool: withAVolume, ambush: justRemove,
		without: []edit{{"../controller/removal/drain.go", "len(volumes) == 0, !t.settings.WaitForVolumes", "true"}}},
	{platform: "ClusterAPI", name: "the wait for the drain", pool: withABlockedPod, ambush: removeOrGiveUp,
		without: []edit{{"../controller/removal/drain.go", "return !t.settings.Drain || t.node == nil || t.detached", "return true"}, {"../controller/removal/permit.go", "if !abandoned &&", "if false && !abandoned &&"}}},
	{platform: "Rancher", name: "the quorum guard", pool: etcdWithADeadMember, ambush: justRemove,
		without: []edit{{"../plan/etcd.go", "return members/2 + 1", "return 0"}}},

	{platform: kubeadm, name: "the wait for its controller to see the deletion", lagging: "machines", ambush: threeToOne,
		without: []edit{{"clusterapi/controlplane.go", "c.awaitNoticed, ", ""}}},
	{platform: kubeadm, name: "the wait for its controller to see the size", lagging: "machinedeployments kubeadmcontrolplanes", ambush: threeToOne,
		without: []edit{{"clusterapi/controlplane.go", "c.awaitObserved,", ""}}},
	{platform: kubeadm, name: "the finalizer between its two deletions", ambush: downBetweenDeletions,
		without: []edit{{"clusterapi/controlplane.go", "i < len(c.targets)-1", "false"}}},

	{platform: "Gardener", name: "the turn", ambush: overtakenAtTheDeletion,
		without: []edit{{"gardener/commit.go", "c.awaitTurn, ", ""}}},
	{platform: "Gardener", name: "the wait for a steady pool", pool: stalledRollout, ambush: removeAnOldMachineOrGiveUp,
		without: []edit{{"gardener/commit.go", "c.awaitSteady, ", ""}}},
	{platform: "Gardener", name: "the pause", ambush: rolloutOnceDeleted,
		without: []edit{{"gardener/steps.go", `ops = append(ops, crd.Set("/spec/paused", true))`, ""}}},
	{platform: "Gardener", name: "the wait for the pause", ambush: rolloutOnItsWay,
		without: []edit{{"gardener/commit.go", "c.awaitPause, ", ""}}},
	{platform: "Gardener", name: "the fence", ambush: justRemove,
		without: []edit{{"gardener/keys.go", "node.machine.sapcloud.io/scale-up-disabled", "example.com/no-fence"}}},
	{platform: "Gardener", name: "the finalizer", ambush: downAfterDeleting,
		without: []edit{{"gardener/steps.go", "holdFinalizer, c.Shrink)", "holdFinalizer, false)"}}},
	{platform: "Gardener", name: "the wait for the machine to go", lagging: "machines", ambush: justRemove,
		without: []edit{{"gardener/commit.go", "c.awaitGone, ", ""}}},
	{platform: "Gardener", name: "the wait for the set", lagging: "machinedeployments kubeadmcontrolplanes", ambush: justRemove,
		without: []edit{{"gardener/commit.go", "c.awaitFollowed, ", ""}}},
	{platform: "Gardener", name: "the bystander guard", lagging: "machines", ambush: replaceWhileTheSetChanges,
		without: []edit{{"../plan/guards.go", "p.guardBystander()", ""}}},
	{platform: "Gardener", name: "the marker in the decrement's write", ambush: scaledUpAndReplyLost,
		without: []edit{{"gardener/steps.go", `ops = append(ops, crd.Set("/spec/replicas", d.Spec.Replicas-due))`,
			"if err := crd.Patch(ctx, c.api, d, crd.Set(\"/spec/replicas\", d.Spec.Replicas-due)); err != nil {\nreturn proceed, err\n}"}}},
}

// edit replaces the one place where some text stands in a file under internal/platform.
type edit struct{ file, from, to string }

var building sync.Mutex

// buildMutant hands the compiler edited copies, so the checkout stays as it is.
func buildMutant(t *testing.T, edits []edit) string {
	t.Helper()
	building.Lock()
	defer building.Unlock()
	dir, overlay := t.TempDir(), map[string]string{}
	for _, e := range edits {
		path := filepath.Join(rig.Root(), "internal", "platform", e.file)
		source := string(rig.Must(os.ReadFile(path))(t))
		if n := strings.Count(source, e.from); n != 1 {
			t.Fatalf("%s has %q %d times", e.file, e.from, n)
		}
		overlay[path] = filepath.Join(dir, filepath.Base(path))
		rig.Check(t, os.WriteFile(overlay[path], []byte(strings.Replace(source, e.from, e.to, 1)), 0o600))
	}
	list, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "nodeshed")
	rig.Check(t, os.WriteFile(list, rig.Must(json.Marshal(map[string]any{"Replace": overlay}))(t), 0o600))
	if out, err := exec.Command("go", "-C", rig.Root(), "build", "-overlay", list, "-ldflags=-s -w", "-o", binary, "./cmd/nodeshed").CombinedOutput(); err != nil {
		t.Fatalf("building the mutant: %v\n%s", err, out)
	}
	return binary
}
