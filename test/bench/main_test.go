// Package bench times nodeshed against its peers, on the same work in the same
// run. Each benchmark fails if a ratio misses its target. docs/internals/performance.md has the method.
package bench

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodeshed/nodeshed/test/rig"
)

// runs is how often nodeshed is timed. Its figure is the median.
const runs = 5

var cluster = rig.Cluster{Name: "bench", Namespace: "default", Server: "bench"}

func TestMain(m *testing.M) {
	os.Exit(func() int {
		var err error
		if cluster.Sandbox, err = rig.Start("clusters: [{name: bench}]"); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		defer cluster.Stop(false)
		installed := cluster.Nodeshed("install", "--crds-only")
		operator, err := cluster.StartOperator(cluster.Kubeconfig())
		if err != nil || installed.Code != 0 {
			fmt.Fprintln(os.Stderr, err, installed.Output())
			return 1
		}
		defer operator.Kill()
		return m.Run()
	}())
}

func median[T time.Duration | float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func ratio(a, b time.Duration) float64 { return a.Seconds() / b.Seconds() }

func atLeast(b *testing.B, name string, got, target float64) {
	b.Helper()
	b.ReportMetric(got, name)
	if b.Logf("%s: %.2f (target: at least %g)", name, got, target); got < target {
		b.Errorf("%s misses its target", name)
	}
}

func atMost(b *testing.B, name string, got, target float64) {
	b.Helper()
	b.ReportMetric(got, name)
	if b.Logf("%s: %.2f (target: at most %g)", name, got, target); got > target {
		b.Errorf("%s misses its target", name)
	}
}

// timing is one emptying of some nodes.
type timing struct {
	// empty runs from the command's launch until the last pod is gone from the nodes.
	empty time.Duration
	// startUps are the replacement pods' times from scheduled to ready, in order.
	startUps []time.Duration
}

// timeEmptying launches a command, and watches the namespace's pods leave the targets.
func timeEmptying(b *testing.B, a *rig.Apps, targets []rig.Machine, launch func() *rig.Running) (t timing) {
	b.Helper()
	onTarget := func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(targets, func(m rig.Machine) bool { return m.Node == pod.Spec.NodeName })
	}
	pods := a.API.CoreV1().Pods(a.NS)
	list := rig.Must(pods.List(b.Context(), metav1.ListOptions{}))(b)
	left := len(slices.DeleteFunc(list.Items, func(p corev1.Pod) bool { return !onTarget(&p) }))
	ctx, cancel := context.WithTimeout(b.Context(), 10*time.Minute)
	defer cancel()
	from := func(version string) watch.Interface {
		return rig.Must(pods.Watch(ctx, metav1.ListOptions{ResourceVersion: version}))(b)
	}
	w, seen := from(list.ResourceVersion), list.ResourceVersion

	began, scheduled := time.Now(), map[types.UID]time.Time{}
	command := launch()
	for ctx.Err() == nil {
		e := <-w.ResultChan()
		pod, ok := e.Object.(*corev1.Pod)
		if !ok {
			// The API server ends a watch that falls behind in a burst. A RetryWatcher would add up to a second.
			w.Stop()
			w = from(seen)
			continue
		}
		seen = pod.ResourceVersion
		at, known := scheduled[pod.UID]
		switch {
		case onTarget(pod) && e.Type == watch.Deleted:
			left--
		case onTarget(pod), pod.Spec.NodeName == "":
		case !known:
			scheduled[pod.UID] = time.Now()
		case !at.IsZero() && rig.Ready(pod):
			t.startUps, scheduled[pod.UID] = append(t.startUps, time.Since(at)), time.Time{}
		}
		if left == 0 {
			t.empty = time.Since(began)
			command.Result().Want(b, 0)
			return t
		}
	}
	b.Fatalf("%d pods never left", left)
	return t
}

func nodeshedRemove(targets ...rig.Machine) func() *rig.Running {
	args := []string{"remove", "--yes"}
	for _, m := range targets {
		args = append(args, m.Node)
	}
	return func() *rig.Running { return cluster.Launch(cluster.Kubeconfig(), "", "nodeshed", args...) }
}

func kubectl(args ...string) func() *rig.Running {
	return func() *rig.Running { return cluster.Launch(cluster.Kubeconfig(), "", "kubectl", args...) }
}

func kubectlDrain(targets ...rig.Machine) func() *rig.Running {
	args := []string{"--context", cluster.Name, "drain", "--ignore-daemonsets"}
	for _, m := range targets {
		args = append(args, m.Node)
	}
	return kubectl(args...)
}

// clusterAPIDrain deletes the Machine, which Cluster API then drains itself.
func clusterAPIDrain(target rig.Machine) func() *rig.Running {
	return kubectl("delete", "machine", target.Name, "--wait=false")
}
