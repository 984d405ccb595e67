package rig

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// Rotation is a NodeRotation that a test follows.
type Rotation struct {
	Cluster Cluster
	Name    string
	t       testing.TB
}

// Rotation follows the one with this name.
func (c Cluster) Rotation(t testing.TB, name string) *Rotation { return &Rotation{c, name, t} }

// BeginRotation is Begin for a command that makes a rotation.
func (p *Pool) BeginRotation(args ...string) *Rotation {
	p.T.Helper()
	return p.Rotation(p.T, p.Begin(args...).Name)
}

// Await waits until its status matches, and stops the test if it ends first. Each machine that is done renews the patience.
func (r *Rotation) Await(what string, matches func(v1.NodeRotationStatus) bool) (status v1.NodeRotationStatus) {
	r.t.Helper()
	for matched := false; !matched; {
		progress := status.Progress
		Eventually(r.t, "rotation "+r.Name+": "+what, func() error {
			rotation := &v1.NodeRotation{}
			if err := r.Cluster.Management.Get(context.Background(), client.ObjectKey{Namespace: r.Cluster.Namespace, Name: r.Name}, rotation); err != nil {
				return err
			}
			status = rotation.Status
			if matched = matches(status); !matched && status.Phase.Finished() {
				r.t.Fatalf("waiting for %s, rotation %s ended as %s: %s", what, r.Name, status.Phase, status.Message)
			}
			return Unless(matched || status.Progress != progress, "it is %s: %s\n%+v\n%+v", status.Phase, status.Message, status.Machines, status.Pools)
		})
	}
	return status
}

// End waits until it ends in this phase, and fails the test for each part that its message lacks.
func (r *Rotation) End(phase v1.Phase, parts ...string) v1.NodeRotationStatus {
	r.t.Helper()
	status := r.Await(string(phase), func(s v1.NodeRotationStatus) bool { return s.Phase == phase })
	Contains(r.t, status.Message, parts...)
	return status
}

// Blocked waits for a blocker with this cause and this text in its message.
func (r *Rotation) Blocked(cause v1.Cause, text string) v1.Blocker {
	r.t.Helper()
	is := func(b v1.Blocker) bool { return b.Cause == cause && strings.Contains(b.Message, text) }
	blockers := r.Await(fmt.Sprintf("a blocker %s %q", cause, text), func(s v1.NodeRotationStatus) bool { return slices.ContainsFunc(s.Blockers, is) }).Blockers
	return blockers[slices.IndexFunc(blockers, is)]
}

// Usable reports whether a node is ready and schedulable.
func Usable(node *corev1.Node) bool {
	return !node.Spec.Unschedulable && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// WatchUsable follows the pool's nodes, and returns a function that gives the fewest usable ones that it has had.
func (p *Pool) WatchUsable() (fewest func() int) {
	p.T.Helper()
	nodes, options := p.API.CoreV1().Nodes(), metav1.ListOptions{LabelSelector: p.nodeSelector()}
	list := Must(nodes.List(p.T.Context(), options))(p.T)
	options.ResourceVersion, options.TimeoutSeconds = list.ResourceVersion, new(watchSeconds)
	return watchFewest(p.T, list, Must(nodes.Watch(p.T.Context(), options))(p.T), func(o runtime.Object) bool { return Usable(o.(*corev1.Node)) })
}
