package workload_test

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	build "github.com/nodeshed/nodeshed/internal/testobjects"
	"github.com/nodeshed/nodeshed/internal/workload"
)

func TestWhatANewNodeLacks(t *testing.T) {
	agent := func(node string, options ...func(*corev1.Pod)) runtime.Object {
		return build.Pod("agent-"+node, node, append(options, build.OwnedBy("DaemonSet"))...)
	}
	set := func(selector map[string]string) runtime.Object {
		s := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "other", UID: "other"}}
		s.Spec.Template.Spec.NodeSelector = selector
		return s
	}
	tainted := func(key string) func(*corev1.Node) {
		return func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}} }
	}
	for name, c := range map[string]struct {
		change  func(*corev1.Node)
		objects []runtime.Object
		want    string
	}{
		"all is there":                     {objects: []runtime.Object{agent("new")}},
		"not ready":                        {change: build.Unreachable, want: "not ready"},
		"a start-up taint":                 {change: tainted("node.cilium.io/agent-not-ready"), want: "has the taint"},
		"the pool's own taint":             {change: tainted("dedicated"), objects: []runtime.Object{set(nil)}},
		"an agent is starting":             {objects: []runtime.Object{agent("new", build.Unready), agent("old")}, want: "is not ready"},
		"an agent that is ready nowhere":   {objects: []runtime.Object{agent("new", build.Unready), agent("old", build.Unready)}},
		"an agent has no pod yet":          {objects: []runtime.Object{set(nil)}, want: "has no pod"},
		"an agent that is for other nodes": {objects: []runtime.Object{set(map[string]string{"gpu": "true"})}},
	} {
		node := build.Node("new", func(n *corev1.Node) { n.CreationTimestamp = metav1.NewTime(n.CreationTimestamp.Add(time.Hour)) })
		if c.change != nil {
			c.change(node)
		}
		if got := workload.NewSnapshot(append(c.objects, node, build.Node("old"))...).NotSetUp(node); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
