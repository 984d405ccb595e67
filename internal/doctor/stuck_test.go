package doctor

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
)

func TestStuckRemovals(t *testing.T) {
	now := time.Unix(10_000, 0)
	const denial = "machines is forbidden: no"
	blockedFor := func(age time.Duration) []v1.MachineStatus {
		return []v1.MachineStatus{{Blockers: []v1.Blocker{{Message: denial, Since: metav1.NewTime(now.Add(-age))}}}}
	}
	for name, c := range map[string]struct {
		status v1.NodeRemovalStatus
		want   Check
	}{
		"a missing permission":       {v1.NodeRemovalStatus{Phase: v1.PhasePending, Message: denial, Forbidden: true}, CheckPermission},
		"a short block":              {v1.NodeRemovalStatus{Phase: v1.PhaseRunning, Machines: blockedFor(time.Second)}, ""},
		"an older operator's denial": {v1.NodeRemovalStatus{Phase: v1.PhaseRunning, Message: denial, Machines: blockedFor(time.Hour)}, CheckStuck},
	} {
		e := &exam{Input: plan.Input{Cluster: &fleet.Cluster{}, Removals: []v1.NodeRemoval{{Status: c.status}}}, now: now, staleAfter: time.Minute}
		e.stuckRemovals()
		var got Finding
		if len(e.findings) > 0 {
			got = e.findings[0]
		}
		if got.Check != c.want || (c.want != "" && !strings.Contains(got.Message, denial)) {
			t.Errorf("%s: got %+v, want %q", name, got, c.want)
		}
	}
}

func TestAFindingKeepsItsRemedyKey(t *testing.T) {
	got, err := json.Marshal(Finding{Check: CheckNode, Remedies: v1.Remedies{fleet.Manually("fix it"), fleet.ByReplacing("", "m")}})
	if err != nil || !strings.Contains(string(got), `"remedy":"fix it; or nodeshed replace m"`) || !strings.Contains(string(got), `"kind":"Replace"`) {
		t.Errorf("got %s and %v", got, err)
	}
}
