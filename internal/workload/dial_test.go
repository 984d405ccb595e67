package workload

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// serve answers every request with an empty object, unless special has.
func serve(t *testing.T, token *atomic.Value, special func(http.ResponseWriter, *http.Request) bool) kubernetes.Interface {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Content-Type", "application/json"); !special(w, r) {
			_, _ = w.Write([]byte("{}"))
		}
	}))
	t.Cleanup(server.Close)
	api, err := Dial(t.Context(), func(context.Context) (*rest.Config, error) {
		bearer, _ := token.Load().(string)
		return &rest.Config{Host: server.URL, BearerToken: bearer}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return api
}

func TestARefusedTokenIsReadAgainOnce(t *testing.T) {
	var stored, accepted atomic.Value
	var patches []string
	stored.Store("old")
	accepted.Store("old")
	api := serve(t, &stored, func(w http.ResponseWriter, r *http.Request) bool {
		if body, _ := io.ReadAll(r.Body); r.Method == http.MethodPatch {
			patches = append(patches, r.Header.Get("Authorization")+" "+string(body))
		}
		refused := r.Header.Get("Authorization") != "Bearer "+accepted.Load().(string)
		if refused {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return refused
	})
	patch := func() error {
		_, err := api.CoreV1().Nodes().Patch(t.Context(), "a", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
		return err
	}
	if accepted.Store("new"); patch() == nil {
		t.Error("a token that nobody has renewed was accepted")
	}
	stored.Store("new")
	if err := errors.Join(patch(), patch()); err != nil {
		t.Error(err)
	}
	if got, want := strings.Join(patches, ", "), "Bearer old {}, Bearer old {}, Bearer new {}, Bearer new {}"; got != want {
		t.Errorf("it sent %q, want %q", got, want)
	}
}

func TestARequestThatMissesItsDeadlineGetsLongerNextTime(t *testing.T) {
	answer := make(chan struct{})
	api := serve(t, &atomic.Value{}, func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/nodes/") {
			select {
			case <-answer:
			case <-r.Context().Done():
			}
		}
		return false
	})
	d := NewDeadlines()
	d.first, d.later = 20*time.Millisecond, time.Hour
	get := func(ctx context.Context, name string) error {
		_, err := api.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		return err
	}
	expect := func(what string, err error, says string) {
		t.Helper()
		if (err == nil) != (says == "") || err != nil && (!errors.Is(err, ErrNoAnswer) || !strings.Contains(err.Error(), says)) {
			t.Fatalf("%s: got %v, want %q", what, err, says)
		}
	}
	first, _ := d.Bound(t.Context(), true)
	expect("the first try", get(first, "a"), "no answer within 20ms")
	expect("another request of that round", get(first, "b"), "no answer within 20ms")
	expect("a third", get(first, "c"), "not sent")

	unseen, _ := d.Bound(t.Context(), false)
	expect("a try before any blocker shows", get(unseen, "a"), "no answer within 20ms")

	second, hurry := d.Bound(t.Context(), true)
	time.AfterFunc(3*d.first, hurry)
	expect("a try that is hurried", get(second, "a"), "no answer within 1h")
	expect("the rest of a hurried round", get(second, "b"), "not sent")

	third, _ := d.Bound(t.Context(), true)
	time.AfterFunc(3*d.first, func() { close(answer) })
	expect("a slow answer", get(third, "a"), "")
	if limit, _ := third.Value(roundKey{}).(*round).begin("GET /api/v1/nodes/b"); limit != d.first {
		t.Errorf("a second request that hung before has %s in the same round", limit)
	}
}

func TestOnlyARequiredListFailsARead(t *testing.T) {
	for name, c := range map[string]struct {
		resource     string
		hang         bool
		fails, lacks string
	}{
		"pods hang": {"pods", true, "listing pods: no answer", ""},
		"pods fail": {"pods", false, "listing pods", ""},
		"jobs hang": {"jobs", true, "", "no answer"},
		"HPAs fail": {Autoscalers, false, "", "error on the server"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			api := serve(t, &atomic.Value{}, func(w http.ResponseWriter, r *http.Request) bool {
				if !strings.HasSuffix(r.URL.Path, "/"+c.resource) {
					_, _ = w.Write([]byte(`{"apiVersion":"v1","kind":"List"}`))
					return true
				}
				if c.hang {
					<-r.Context().Done()
				}
				w.WriteHeader(http.StatusInternalServerError)
				return true
			})
			snapshot, err := read(t.Context(), api, Full, "", 3*time.Second)
			if (err == nil) != (c.fails == "") || err != nil && !strings.Contains(err.Error(), c.fails) {
				t.Fatalf("got %v, want %q", err, c.fails)
			}
			if err == nil && (len(snapshot.Missing) != 1 || !strings.Contains(snapshot.Missing[c.resource].Error(), c.lacks)) {
				t.Errorf("it lacks %v, want %s for %q", snapshot.Missing, c.resource, c.lacks)
			}
		})
	}
}

func TestOnlyNodesThatWereJustListedMayComeFromTheServersCache(t *testing.T) {
	for version, want := range map[string]map[string]string{
		"":   {},
		"42": {"/api/v1/nodes": "resourceVersion=42&resourceVersionMatch=NotOlderThan"},
	} {
		var mu sync.Mutex
		queries := map[string]string{}
		api := serve(t, &atomic.Value{}, func(w http.ResponseWriter, r *http.Request) bool {
			mu.Lock()
			defer mu.Unlock()
			if r.URL.Query().Has("resourceVersion") {
				queries[r.URL.Path] = r.URL.RawQuery
			}
			_, _ = w.Write([]byte(`{"apiVersion":"v1","kind":"List"}`))
			return true
		})
		if _, err := Read(t.Context(), api, Full, version); err != nil || !maps.Equal(queries, want) {
			t.Errorf("after a list at %q: got %v, %v, want %v", version, queries, err, want)
		}
	}
}

func TestSilenceIsTheTimeForWhichAnAnswerIsOwed(t *testing.T) {
	began := time.Unix(1000, 0)
	for name, c := range map[string]struct {
		monitor *monitor
		after   time.Duration
		filling bool
		want    string
	}{
		"a watch that is quiet":           {&monitor{heardAt: began}, time.Hour, false, ""},
		"a list that is still arriving":   {&monitor{owedSince: began, heardAt: began}, listSilence, true, ""},
		"a list that has stopped":         {&monitor{owedSince: began, heardAt: began}, listSilence + 1, true, "no answer within 10s"},
		"a watch that keeps failing":      {&monitor{owedSince: began, failure: errors.New("500")}, listSilence + 1, false, "500"},
		"a watch that never fills":        {&monitor{heardAt: began}, 4*listSilence + 1, true, "no answer within 40s"},
		"a large cache that is being set": {&monitor{heardAt: began}, 2 * listSilence, true, ""},
	} {
		got := ""
		if err := c.monitor.overdue(began.Add(c.after), listSilence, c.filling); err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
