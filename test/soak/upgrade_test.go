package soak

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// formatOne is the commit that released the first stored format.
const formatOne = "d453c3e"

// TestUpgrade has the released operator start each removal, and kills it after one of its writes. That leaves
// the removal in each state, and at each point of a commit. Today's operator must then finish it exactly.
func TestUpgrade(t *testing.T) {
	if !*full {
		t.Skip("it builds an earlier commit; `make soak` runs it")
	}
	var report tally
	released, lanes := buildReleased(t), crew{T: t}
	upgrades := map[string][]*series{}
	sweep := func(platform string, action action, count int) {
		s := &series{platform: platform, action: action, mishap: upgrade, released: released, report: &report}
		if platform == kubeadm {
			s.only = "DELETE machines #1" // a control plane serves for one trial
		}
		upgrades[platform] = append(upgrades[platform], s)
		for range count {
			lanes.start(s.String(), func(t *testing.T) {
				lane := s.newLane(t)
				if platform == "Gardener" {
					labelTheKubeconfig(t, lane.cluster)
				}
				for more := true; more; more = lane.nextWrite(t) {
					lane.operator.restartAs(released)
				}
			})
		}
	}
	for platform, count := range map[string]int{"ClusterAPI": 1, "Rancher": 1, "Gardener": 3, kubeadm: 1} {
		sweep(platform, remove, count)
	}
	// The other actions, and a cancel, add the states Drained and Active.
	for _, action := range []action{replace, surge, cancel, drain, deletePool} {
		sweep("ClusterAPI", action, 1)
	}
	lanes.Wait()
	t.Log("\n", &report)

	everywhere := []v1.State{v1.StateRemoving, v1.StateCordoned, v1.StateDraining, v1.StateDetaching, v1.StateDeleting, v1.StateDeleted}
	for platform, states := range map[string][]v1.State{"ClusterAPI": append(everywhere, v1.StateDrained, v1.StateActive), "Rancher": everywhere, "Gardener": everywhere} {
		handedOver := handovers(upgrades[platform])
		for _, state := range states {
			if !strings.Contains(handedOver, " "+string(state)+" ") {
				t.Errorf("on %s, no removal was handed over as %s, only after\n%s", platform, state, handedOver)
			}
		}
		if !strings.Contains(handedOver, " committing ") || !strings.Contains(handedOver, "DELETE machines ") {
			t.Errorf("on %s, no removal was handed over in the middle of its commit, only after\n%s", platform, handedOver)
		}
	}
}

// handovers has a line for each write that was the released operator's last. That of a status names the states in it.
func handovers(all []*series) string {
	var names strings.Builder
	for _, s := range all {
		for name := range s.tried.Range {
			fmt.Fprintln(&names, name)
		}
	}
	return names.String()
}

func buildReleased(t *testing.T) string {
	dir := t.TempDir()
	archive, binary := filepath.Join(dir, "source.tar"), filepath.Join(dir, "nodeshed")
	for _, command := range [][]string{
		{"git", "-C", rig.Root(), "archive", "-o", archive, formatOne},
		{"tar", "-C", dir, "-xf", archive},
		{"go", "-C", dir, "build", "-o", binary, "./cmd/nodeshed"},
	} {
		if out, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", command, err, out)
		}
	}
	return binary
}

// labelTheKubeconfig does what the released version asked of Gardener's users.
func labelTheKubeconfig(t *testing.T, c rig.Cluster) {
	var own corev1.Secret
	rig.Check(t, c.Management.Get(t.Context(), client.ObjectKey{Namespace: c.Namespace, Name: "gardener"}, &own))
	rig.Check(t, c.Management.Create(t.Context(), &corev1.Secret{Data: own.Data, ObjectMeta: metav1.ObjectMeta{
		Namespace: c.Namespace, Name: "nodeshed", Labels: map[string]string{"nodeshed.io/workload-kubeconfig": "true"}}}))
}

// restartAs kills the operator, and has it come back as another build.
func (r *replica) restartAs(binary string) {
	r.mu.Lock()
	r.binary = binary
	r.mu.Unlock()
	r.signal(syscall.SIGKILL)
}
