package drain

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	build "github.com/nodeshed/nodeshed/internal/testobjects"
)

func TestACacheThatIsBehindEarnsAPodNoSecondDenial(t *testing.T) {
	for name, c := range map[string]struct {
		seconds     float64
		pod, budget string
		want        Outcome
	}{
		"the cache is current":      {1, "7", "7", Accepted},
		"the budget has changed":    {1, "7", "8", Withheld},
		"the pod has changed":       {1, "8", "7", Withheld},
		"the denial is 5 s old now": {5, "8", "8", Accepted},
	} {
		t.Run(name, func(t *testing.T) {
			pod, open := web(1), build.Budget("web", 1, 2, 2)
			pod.ResourceVersion, open.ResourceVersion = "7", "7"
			var evictions atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				version := c.pod
				if strings.HasSuffix(r.URL.Path, "/eviction") {
					evictions.Add(1)
				} else if strings.Contains(r.URL.Path, "poddisruptionbudgets") {
					version = c.budget
				}
				w.Header().Set("Content-Type", "application/json")
				_ = json.NewEncoder(w).Encode(map[string]any{"metadata": map[string]string{"resourceVersion": version}})
			}))
			defer server.Close()

			b := newBench(t, pod, build.Budget("web", 1, 1, 2))
			b.expect(0, "probe web-1", "Budget")
			b.answer(denied)
			b.objects[1] = open
			b.expect(c.seconds, "evict web-1")
			r := b.pass.requests[0]
			a, l, check := b.evictor.begin(r, b.pass.Now)
			got := b.evictor.ask(kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}), r, check)
			if sent := evictions.Load() > 0; got.outcome != c.want || sent != (c.want == Accepted) {
				t.Fatalf("the outcome is %d after %d evictions, want %d", got.outcome, evictions.Load(), c.want)
			}
			if c.want == Withheld {
				b.evictor.record(r, a, l, got, b.pass.Now)
				b.expect(c.seconds, "")
				b.expect(c.seconds+(cacheCatchUp+time.Millisecond).Seconds(), "evict web-1")
			}
		})
	}
}
