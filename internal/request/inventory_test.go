package request

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/management"
)

func TestOnlyHistoryListsFinishedRemovals(t *testing.T) {
	selectors := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		selectors <- r.URL.Query().Get("labelSelector")
		list := v1.NodeRemovalList{TypeMeta: metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: "NodeRemovalList"}, Items: []v1.NodeRemoval{
			{ObjectMeta: metav1.ObjectMeta{Name: "new"}},
			{ObjectMeta: metav1.ObjectMeta{Name: "running"}, Status: v1.NodeRemovalStatus{Phase: v1.PhaseRunning}},
			{ObjectMeta: metav1.ObjectMeta{Name: "unlabelled"}, Status: v1.NodeRemovalStatus{Phase: v1.PhaseSucceeded}},
		}}
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(list); err != nil {
			t.Error(err)
		}
	}))
	defer server.Close()
	conn, err := management.Connect(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	s := &Session{Conn: conn}

	for name, c := range map[string]struct {
		list           removalLister
		selector, want string
	}{
		"unfinished": {s.UnfinishedRemovals, "!nodeshed.io/finished", "new running"},
		"history":    {s.Removals, "", "new running unlabelled"},
	} {
		removals, err := c.list(t.Context(), "fleet")
		if err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, r := range removals {
			names = append(names, r.Name)
		}
		if got, selector := strings.Join(names, " "), <-selectors; got != c.want || selector != c.selector {
			t.Errorf("%s: got %q by selector %q, want %q by %q", name, got, selector, c.want, c.selector)
		}
	}
}
