package request

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/management"
)

func TestFollow(t *testing.T) {
	removal := func(uid string, version int, phase v1.Phase) string {
		return fmt.Sprintf(`{"apiVersion":"nodeshed.io/v1","kind":"NodeRemoval","metadata":{"name":"r","uid":%q,"resourceVersion":"%d"},"status":{"phase":%q}}`, uid, version, phase)
	}
	event := func(kind, object string) string { return fmt.Sprintf(`{"type":%q,"object":%s}`, kind, object) }
	list := func(items ...string) string {
		return `{"apiVersion":"nodeshed.io/v1","kind":"NodeRemovalList","metadata":{"resourceVersion":"9"},"items":[` + strings.Join(items, ",") + `]}`
	}
	expired := event("ERROR", `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410}`)
	const notFound = "404"
	running, succeeded := removal("u", 2, v1.PhaseRunning), removal("u", 10, v1.PhaseSucceeded)
	is := func(want error) func(error) bool { return func(err error) bool { return errors.Is(err, want) } }

	for name, c := range map[string]struct {
		// answers are those to each request in turn. from has the version that each asked for.
		answers []string
		from    string
		phase   v1.Phase
		fails   func(error) bool
	}{
		"a watch that breaks resumes":  {[]string{event("MODIFIED", running), event("MODIFIED", succeeded)}, "1,2,", v1.PhaseSucceeded, is(nil)},
		"one that expires starts anew": {[]string{expired, list(running), event("MODIFIED", succeeded)}, "1,,9,", v1.PhaseSucceeded, is(nil)},
		"it ended meanwhile":           {[]string{expired, list(succeeded)}, "1,,", v1.PhaseSucceeded, is(nil)},
		"it is deleted":                {[]string{event("DELETED", running)}, "1,", v1.PhaseRunning, is(ErrDeleted)},
		"it was deleted meanwhile":     {[]string{expired, list()}, "1,,", "", is(ErrDeleted)},
		"another has its name":         {[]string{expired, list(removal("other", 8, v1.PhaseSucceeded))}, "1,,", "", is(ErrDeleted)},
		"its CRD is deleted":           {[]string{notFound}, "1,", "", is(ErrDeleted)},
		"the user may not watch":       {nil, "1,", "", apierrors.IsForbidden},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var from atomic.Value
			from.Store("")
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				before := from.Swap(from.Load().(string) + r.URL.Query().Get("resourceVersion") + ",").(string)
				w.Header().Set("Content-Type", "application/json")
				switch n := strings.Count(before, ","); {
				case n >= len(c.answers):
					w.WriteHeader(http.StatusForbidden)
				case c.answers[n] == notFound:
					w.WriteHeader(http.StatusNotFound)
				default:
					fmt.Fprintln(w, c.answers[n])
				}
			}))
			defer server.Close()
			conn, err := management.Connect(&rest.Config{Host: server.URL})
			if err != nil {
				t.Fatal(err)
			}
			start := &v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: "fleet", Name: "r", UID: "u", ResourceVersion: "1"}}
			last, err := (&Session{Conn: conn}).Follow(t.Context(), start, func(r *v1.NodeRemoval) bool { return r.Status.Phase.Finished() })
			if !c.fails(err) || last.Status.Phase != c.phase || from.Load() != c.from {
				t.Errorf("it ended at %q with %v, after asking for the versions %q", last.Status.Phase, err, from.Load())
			}
		})
	}
}
