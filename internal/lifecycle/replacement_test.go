package lifecycle

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

// replacing returns a replacement that began at some second, with one machine in a state. others were in its pool then.
func replacing(node string, state v1.State, second int64, others ...string) *v1.NodeRemoval {
	r := build.Running(node, v1.ActionReplace, state, node)
	m, at := &r.Status.Machines[0], metav1.NewMicroTime(time.Unix(second, 0))
	m.Admitted, m.History = state != v1.StateRemoving, []v1.Transition{{State: v1.StateRemoving, Time: at}}
	if state == v1.StateDeleted {
		m.History = append(m.History, v1.Transition{State: v1.StateDeleting, Time: at}, v1.Transition{State: state, Time: at})
	}
	r.UID, r.Status.Plan = types.UID(node), &v1.Plan{Machines: []v1.PlannedMachine{{Roles: build.Machine(node).Roles}}}
	r.Status.Pools = []v1.PoolStatus{{Name: m.Pool, Object: build.Cluster(node).Pools[0].Object, Siblings: map[string]string{}}}
	for _, other := range others {
		r.Status.Pools[0].Siblings[siblingKey(build.UID(other))] = other
	}
	return &r
}

func TestOneNewMachineFreesOneSlot(t *testing.T) {
	for name, c := range map[string]struct {
		peer *v1.NodeRemoval
		want string
	}{
		"it stands for a peer's machine":        {replacing("w-3", v1.StateDeleted, 20), ""},
		"for one that was deleted before ours":  {replacing("w-4", v1.StateDeleted, 5), ""},
		"for our own replacement, which failed": {replacing("w-5", v1.StateDeleted, 20), "m-w-9"},
	} {
		t.Run(name, func(t *testing.T) {
			c.peer.Status.Machines[0].Replacement = "m-w-9"
			o := observation(replacing("w-1", v1.StateDeleted, 10, "w-2", "w-3"), "w-2! w-9")
			o.Peers, o.Locked = []v1.NodeRemoval{*c.peer}, true
			if got := Decide(o).Status.Machines[0].Replacement; got != c.want {
				t.Errorf("its replacement is %q, want %q", got, c.want)
			}
		})
	}
}

func TestAReplacementThatDoesNotComeBecomesABlocker(t *testing.T) {
	for name, c := range map[string]struct {
		after   time.Duration
		failure *fleet.Failure
		want    string
	}{
		"it is on its way":  {after: replacementPatience - time.Second},
		"it takes too long": {after: replacementPatience, want: "no replacement is healthy after 15m"},
		"it has failed":     {failure: &fleet.Failure{Code: "Quota", Message: "none left"}, want: "cannot be provisioned: Quota: none left"},
	} {
		t.Run(name, func(t *testing.T) {
			o := observation(replacing("w-1", v1.StateDeleted, 0, "w-2"), "w-2 w-9!")
			o.Now, o.Cluster.Machine(build.UID("w-9")).Failure = time.Unix(0, 0).Add(c.after), c.failure
			if blockers := Decide(o).Status.Machines[0].Blockers; (len(blockers) > 0) != (c.want != "") || c.want != "" && !strings.Contains(blockers[0].Message, c.want) {
				t.Errorf("its blockers are %+v, want %q", blockers, c.want)
			}
		})
	}
}

func TestAFailedControlPlaneReplacementCanItselfBeReplaced(t *testing.T) {
	first := []v1.NodeRemoval{*replacing("cp-1", v1.StateDeleted, 0, "cp-2", "cp-3")}
	for node, waits := range map[string]bool{"cp-4": false, "cp-2": true} {
		o := observation(replacing(node, v1.StateRemoving, 10), "cp-2 cp-3 cp-4!")
		o.Peers, o.Locked = first, true
		if m := Decide(o).Status.Machines[0]; m.Admitted == waits {
			t.Errorf("%s: %+v", node, m)
		}
	}
}
