package plan

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

func TestAWaiversFingerprintLeavesOutWhatIsVolatile(t *testing.T) {
	waive := func(pods int, nodes volatile) v1.Warning {
		p := &planner{Input: Input{Spec: &v1.NodeRemovalSpec{Allow: []v1.Guard{v1.GuardCapacity}}}, plan: &v1.Plan{}}
		p.refuse(v1.GuardCapacity, "%d pods (%s)", pods, nodes)
		return p.plan.WarningDetails[0]
	}
	first := waive(1, "3 nodes")
	if first.Kind != v1.WarningWaived || first.Guard != v1.GuardCapacity || first.Message != "capacity is waived: 1 pods (3 nodes)" {
		t.Errorf("got %+v", first)
	}
	if waive(1, "4 nodes").Fingerprint != first.Fingerprint {
		t.Error("another node has changed it")
	}
	if waive(2, "3 nodes").Fingerprint == first.Fingerprint {
		t.Error("another pod has not changed it")
	}
}

func TestBoundedCutsBothListsOfWarnings(t *testing.T) {
	p := &planner{plan: &v1.Plan{}}
	for i := range 30 {
		p.warn(v1.WarningPod, "pod %d", i)
	}
	got := Bounded(p.plan)
	want := v1.Warning{Kind: v1.WarningTruncated, Message: "and 11 more warnings"}
	if len(got.Warnings) != 20 || len(got.WarningDetails) != 20 || got.Warnings[19] != want.Message || fmt.Sprint(got.WarningDetails[19]) != fmt.Sprint(want) {
		t.Errorf("got %q and %+v", got.Warnings, got.WarningDetails)
	}
}

func TestOnlyARecordNearTheLimitLosesItsKinds(t *testing.T) {
	for size, kept := range map[int]int{roomForMachines / 2: 4, roomForMachines: 0} {
		remedies := v1.Remedies{{Kind: v1.RemedySurge, Text: "surge"}}
		p := &v1.Plan{Workloads: []v1.PlannedWorkload{{Remedy: "surge", Remedies: remedies}}, Refusals: []v1.Refusal{{Remedies: remedies}}}
		p.AddWarning("mind", v1.Warning{Kind: v1.WarningPod, Message: "mind"})
		blockers := []v1.Blocker{v1.Blocker{}.WithRemedies(remedies...)}
		FitRecord(&v1.NodeRemoval{Status: v1.NodeRemovalStatus{Plan: p, Machines: []v1.MachineStatus{{Message: strings.Repeat("x", size), Blockers: blockers}}}})
		if got := len(p.WarningDetails) + len(p.Workloads[0].Remedies) + len(p.Refusals[0].Remedies) + len(blockers[0].Remedies); got != kept {
			t.Errorf("at %d bytes, %d are kept", size, got)
		}
		if blockers[0].Remedy != "surge" || p.Workloads[0].Remedy != "surge" || p.AllWarnings()[0].Message != "mind" {
			t.Errorf("at %d bytes, a sentence is lost", size)
		}
	}
}
