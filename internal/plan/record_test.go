package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

func planMany(n int, providerID string) *v1.Plan {
	c := &fleet.Cluster{Pools: []*fleet.Pool{{Name: "general-purpose", Desired: v1.MaxTargets + 1}}}
	for i := range v1.MaxTargets + 1 {
		c.Machines = append(c.Machines, &fleet.Machine{Roles: []v1.Role{v1.RoleWorker}, Healthy: true, MachineRef: v1.MachineRef{
			Name: fmt.Sprintf("prod-general-purpose-x7k2p-%05d", i), UID: types.UID(fmt.Sprintf("%036d", i)), Pool: "general-purpose",
			Node: fmt.Sprintf("ip-10-0-%04d.eu-west-1.compute.internal", i), ProviderID: fmt.Sprintf(providerID, i)}})
	}
	return Make(Input{Cluster: c, Targets: c.Machines[:n], Spec: &v1.NodeRemovalSpec{Action: v1.ActionReplace, Drain: v1.DrainSettings{Surge: new(true)}}})
}

// recordOf returns the size of a plan's record at its largest, without the bounded lists.
func recordOf(t *testing.T, made *v1.Plan) int {
	t.Helper()
	r := v1.NodeRemoval{Status: v1.NodeRemovalStatus{Plan: made, Pools: []v1.PoolStatus{{Commit: &v1.Commit{}}}}}
	for _, m := range made.Machines {
		r.Spec.Targets = append(r.Spec.Targets, v1.Target{Name: m.Name, UID: m.UID})
		r.Status.Pools[0].Commit.Machines = append(r.Status.Pools[0].Commit.Machines, m.UID)
		r.Status.Machines = append(r.Status.Machines, v1.MachineStatus{MachineRef: m.MachineRef, State: v1.StateDeleted, PodsTotal: 110, Replacement: m.Name,
			History: slices.Repeat([]v1.Transition{{State: v1.StateDetaching, Time: metav1.NowMicro()}}, 6)})
	}
	data, err := json.Marshal(r)
	if err != nil {
		t.Fatal(err)
	}
	return len(data)
}

func TestOneRefusalForEachMachineThatSharesAnID(t *testing.T) {
	if made := planMany(50, "same:///%.0T"); len(made.Refusals) != 50 {
		t.Errorf("%d refusals", len(made.Refusals))
	}
}

func TestWhatIsAcceptedFitsItsRecord(t *testing.T) {
	if made := planMany(v1.MaxTargets, "aws:///eu-west-1a/i-%017x"); len(made.Refusals) > 0 || recordOf(t, made) > roomForMachines {
		t.Errorf("with short provider IDs: %d bytes, and refusals %v", recordOf(t, made), made.Refusals)
	}

	long := "azure:///%0270d"
	made := planMany(v1.MaxTargets, long)
	if len(made.Refusals) != 1 || recordOf(t, made) < 3<<19 {
		t.Fatalf("with long provider IDs: %d bytes, and refusals %v", recordOf(t, made), made.Refusals)
	}
	var advised int
	_, advice, _ := strings.Cut(made.Refusals[0].Message, "at most ")
	if _, err := fmt.Sscan(advice, &advised); err != nil {
		t.Fatal(err)
	}
	made = planMany(advised, long)
	if len(made.Refusals) > 0 || recordOf(t, made) > roomForMachines {
		t.Errorf("the %d that it advises: %d bytes, and refusals %v", advised, recordOf(t, made), made.Refusals)
	}
}
