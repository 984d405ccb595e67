package rig

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// Removal is a NodeRemoval that a test follows.
type Removal struct {
	Cluster Cluster
	Name    string
	t       testing.TB
}

// Removal follows the one with this name.
func (c Cluster) Removal(t testing.TB, name string) *Removal { return &Removal{c, name, t} }

// Begin starts a removal from the command line, and returns once it is accepted.
func (p *Pool) Begin(args ...string) *Removal {
	p.T.Helper()
	result := p.Run(append(args, "--yes", "--no-wait", "-o", "name")...).Want(p.T, 0)
	return p.Removal(p.T, strings.TrimSpace(result.Stdout))
}

// ApplyRemoval creates a NodeRemoval with kubectl. Each of fields is a field of its spec.
func (c Cluster) ApplyRemoval(t testing.TB, fields ...string) *Removal {
	t.Helper()
	name := Unique("r")
	c.Kubectl(fmt.Sprintf("apiVersion: nodeshed.io/v1\nkind: NodeRemoval\nmetadata: {name: %s, namespace: %s}\nspec: {cluster: %s, %s}\n",
		name, c.Namespace, c.KnownAs(), strings.Join(fields, ", ")), "apply", "--validate=false", "-f", "-").Want(t, 0)
	return c.Removal(t, name)
}

// Targets is the spec field that names these machines by their nodes.
func Targets(machines ...Machine) string {
	var targets []string
	for _, m := range machines {
		targets = append(targets, "{name: "+m.Node+"}")
	}
	return "targets: [" + strings.Join(targets, ", ") + "]"
}

// Get reads it.
func (r *Removal) Get() *v1.NodeRemoval {
	r.t.Helper()
	return r.Await("it to exist", func(*v1.NodeRemoval) bool { return true })
}

// Await waits until it matches, and stops the test if it ends first.
func (r *Removal) Await(what string, matches func(*v1.NodeRemoval) bool) (removal *v1.NodeRemoval) {
	r.t.Helper()
	Eventually(r.t, "removal "+r.Name+": "+what, func() error {
		removal = &v1.NodeRemoval{}
		if err := r.Cluster.Management.Get(context.Background(), client.ObjectKey{Namespace: r.Cluster.Namespace, Name: r.Name}, removal); err != nil {
			return err
		}
		if !matches(removal) && removal.Status.Phase.Finished() {
			r.t.Fatalf("waiting for %s, removal %s ended as %s: %s", what, r.Name, removal.Status.Phase, removal.Status.Message)
		}
		return Unless(matches(removal), "it is %s: %s\n%+v", removal.Status.Phase, removal.Status.Message, removal.Status.Machines)
	})
	return removal
}

// End waits until it ends in this phase, and fails the test for each part that its message lacks.
func (r *Removal) End(phase v1.Phase, parts ...string) *v1.NodeRemoval {
	r.t.Helper()
	removal := r.Await(string(phase), func(n *v1.NodeRemoval) bool { return n.Status.Phase == phase })
	Contains(r.t, removal.Status.Message, parts...)
	return removal
}

// Reach waits until a machine has been in a state.
func (r *Removal) Reach(m Machine, state v1.State) *v1.NodeRemoval {
	r.t.Helper()
	return r.Await(m.Name+" "+string(state), func(n *v1.NodeRemoval) bool {
		return slices.ContainsFunc(n.Status.Machines, func(s v1.MachineStatus) bool { return s.UID == m.UID && !s.Since(state).IsZero() })
	})
}

// Blocked waits for a blocker with this cause and this text in its message.
func (r *Removal) Blocked(cause v1.Cause, text string) (blocker v1.Blocker) {
	r.t.Helper()
	r.Await(fmt.Sprintf("a blocker %s %q", cause, text), func(n *v1.NodeRemoval) bool {
		for _, m := range n.Status.Machines {
			for _, b := range m.Blockers {
				if b.Cause == cause && strings.Contains(b.Message, text) {
					blocker = b
					return true
				}
			}
		}
		return false
	})
	return blocker
}

// Says waits for some text in its message.
func (r *Removal) Says(text string) {
	r.t.Helper()
	r.Await("the message "+text, func(n *v1.NodeRemoval) bool { return strings.Contains(n.Status.Message, text) })
}

// Event waits for an Event of it with this reason and text.
func (r *Removal) Event(reason, text string) {
	r.t.Helper()
	Eventually(r.t, "the Event "+reason, func() error {
		var events corev1.EventList
		Check(r.t, r.Cluster.Management.List(context.Background(), &events, client.InNamespace(r.Cluster.Namespace),
			client.MatchingFields{"involvedObject.name": r.Name, "reason": reason}))
		return Unless(slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, text) }),
			"none of %d has %q", len(events.Items), text)
	})
}

// States lists the states that a machine has been in.
func States(m v1.MachineStatus) (states []v1.State) {
	for _, t := range m.History {
		states = append(states, t.State)
	}
	return states
}
