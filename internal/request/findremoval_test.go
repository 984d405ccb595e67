package request

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/management"
)

func TestTheHistoryIsReadOnlyForANameThatNothingElseHas(t *testing.T) {
	removal := func(name string, phase v1.Phase, node string) v1.NodeRemoval {
		return v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: "fleet", Name: name},
			Status: v1.NodeRemovalStatus{Phase: phase, Machines: []v1.MachineStatus{{MachineRef: v1.MachineRef{Name: "m-" + node, Node: node}}}}}
	}
	stored := []v1.NodeRemoval{removal("old", v1.PhaseSucceeded, "w-1"), removal("running", v1.PhaseRunning, "w-2"),
		removal("second", v1.PhaseRunning, "w-3"), removal("w-3", v1.PhaseCancelled, "w-3")}
	var readHistory atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		byName, unfinished := fields.ParseSelectorOrDie(r.URL.Query().Get("fieldSelector")), r.URL.Query().Has("labelSelector")
		if byName.Empty() && !unfinished {
			readHistory.Store(true)
		}
		items := slices.DeleteFunc(slices.Clone(stored), func(r v1.NodeRemoval) bool {
			return !byName.Matches(fields.Set{"metadata.name": r.Name}) || (unfinished && r.Status.Phase.Finished())
		})
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(v1.NodeRemovalList{TypeMeta: metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: "NodeRemovalList"}, Items: items}); err != nil {
			t.Error(err)
		}
	}))
	defer server.Close()
	conn, err := management.Connect(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}

	for typed, want := range map[string]struct {
		removal string
		history bool
	}{
		"running": {"running", false}, "nr/OLD": {"old", false}, "fleet/old": {"old", false}, "w-2": {"running", false},
		"w-3": {"w-3", false}, "node/w-3": {"second", false},
		"w-1": {"old", true}, "a=b,c": {"", true},
	} {
		readHistory.Store(false)
		var got string
		found, err := (&Session{Conn: conn}).Removal(t.Context(), typed)
		if err == nil {
			got = found.Name
		}
		if got != want.removal || readHistory.Load() != want.history {
			t.Errorf("%s found %q (%v) and read the history: %t; want %+v", typed, got, err, readHistory.Load(), want)
		}
	}
}
