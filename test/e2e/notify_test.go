package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// receiver answers with each of its faults in turn, and repeats the last until it is mended.
type receiver struct {
	mu       sync.Mutex
	faults   []string
	attempts int
	bodies   []string
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	r.mu.Lock()
	var fault string
	if len(r.faults) > 0 {
		fault = r.faults[min(r.attempts, len(r.faults)-1)]
	} else {
		r.bodies = append(r.bodies, string(body))
	}
	r.attempts++
	r.mu.Unlock()
	switch fault {
	case "hang":
		<-req.Context().Done()
	case "429":
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	case "500":
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func (r *receiver) await(t *testing.T, what string, done func() bool) {
	t.Helper()
	rig.Eventually(t, what, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		return rig.Unless(done(), "after %d attempts it has %q", r.attempts, r.bodies)
	})
}

func TestEachMessageArrivesOnceTheReceiverRecovers(t *testing.T) {
	t.Parallel()
	c := isolated()
	c.Apply(t, "pools: [{name: "+c.Name+"-base, replicas: 1}]")
	hook := &receiver{faults: []string{"500", "429", "hang"}}
	server := httptest.NewServer(hook)
	t.Cleanup(server.Close)
	setSecret := func(format string) {
		c.Kubectl(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: hook}, stringData: {url: %q, format: %s}}", server.URL+"/t0ps3cret\r\n", format),
			"apply", "-n", c.Namespace, "-f", "-").Want(t, 0)
	}
	setSecret("JSON")
	flags := []string{"--lease-namespace", c.Namespace, "--notify-secret=hook", "--notify-after=1s"}
	first := operate(t, c, c.Kubeconfig(), flags...)

	// The removal runs to its end while the receiver fails, throttles and hangs.
	a := blocked(t, c)
	r := a.Begin("remove", a.M[0].Node)
	hook.await(t, "a request that hangs", func() bool { return hook.attempts >= 3 })
	c.Run("edit", r.Name, "--disable-eviction").Want(t, 0)
	r.End(v1.PhaseSucceeded)
	first.Kill()

	hook.mu.Lock()
	hook.faults = nil
	hook.mu.Unlock()
	second := operate(t, c, c.Kubeconfig(), flags...)
	rig.Eventually(t, "its notices to be sent", func() error {
		notices := r.Get().Status.Notices
		return rig.Unless(!slices.ContainsFunc(notices, func(n v1.Notice) bool { return !n.Sent }), "they are %v", notices)
	})
	second.Kill()

	// A third operator repeats none of them.
	setSecret("slack")
	third := operate(t, c, c.Kubeconfig(), flags...)
	rotation := a.BeginRotation("rotate", a.Name, "--reason", "<!channel> *now* <https://example.com|here>", "--allow", "capacity")
	hook.await(t, "the rotation's blocker", func() bool {
		return slices.ContainsFunc(hook.bodies, func(body string) bool { return strings.Contains(body, "is blocked") })
	})
	c.Run("cancel", rotation.Name).Want(t, 0)
	hook.await(t, "the rotation's end", func() bool { return strings.Contains(hook.bodies[len(hook.bodies)-1], "has ended (Cancelled)") })

	var events []string
	var slack string
	for _, body := range hook.bodies {
		var m struct {
			Event, Cause, Remedy string
			Nodes                []string
			Blocks               []struct{ Text struct{ Type, Text string } }
		}
		rig.Check(t, json.Unmarshal([]byte(body), &m))
		if slack += fmt.Sprintln(m.Blocks); m.Blocks == nil {
			events = append(events, fmt.Sprint(m.Event, " ", m.Cause, " ", m.Nodes, " ", m.Remedy != ""))
		}
	}
	rig.Equal(t, "the removal's messages", strings.Join(events, ", "),
		fmt.Sprintf("Blocked Budget [%s] true, Forced BudgetOverridden [%[1]s] true, Ended Succeeded [%[1]s] false", a.M[0].Node))
	rig.Contains(t, slack, "plain_text Rotate of "+a.M[1].Node, "plain_text Way out: ", "&lt;!channel&gt; *now* &lt;https://example.com|here&gt;")
	rig.Equal(t, "the removal, in Slack's format too", strings.Contains(slack, r.Name), false)

	logs := first.Log(t) + second.Log(t) + third.Log(t)
	rig.Contains(t, logs, "the receiver answered 500", "the receiver answered 429")
	rig.Equal(t, "the address in a log", strings.Contains(logs, "t0ps3cret") || strings.Contains(logs, server.Listener.Addr().String()), false)
}
