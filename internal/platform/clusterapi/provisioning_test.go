package clusterapi

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

func decoded[T any](t *testing.T, text string) *T {
	t.Helper()
	into := new(T)
	if err := yaml.Unmarshal([]byte(text), into); err != nil {
		t.Fatal(err)
	}
	return into
}

func TestFailureOf(t *testing.T) {
	infrastructure := func(status, reason, message string) string {
		return fmt.Sprintf("conditions: [{type: InfrastructureReady, status: %q, reason: %s, message: %q}]", status, reason, message)
	}
	for name, c := range map[string]struct{ status, want string }{
		"nothing reported":        {"", "<nil>"},
		"booting":                 {infrastructure("False", "WaitingForBootstrapData", ""), "<nil>"},
		"Cluster API's own error": {infrastructure("False", "InternalError", "see the logs"), "<nil>"},
		"not known":               {infrastructure("Unknown", "InvalidConditionReported", ""), "<nil>"},
		"out of stock":            {infrastructure("False", "InsufficientCapacity", "none left"), "&{InsufficientCapacity none left true}"},
		"only the message tells":  {infrastructure("False", "InstanceProvisionFailed", "quota exceeded"), "&{InstanceProvisionFailed quota exceeded true}"},
		"another failure":         {infrastructure("False", "InstanceProvisionFailed", "no such image"), "&{InstanceProvisionFailed no such image false}"},
		"v1beta1":                 {"failureReason: InsufficientResources, failureMessage: full", "&{InsufficientResources full true}"},
		"v1beta1's conditions":    {"v1beta2: {" + infrastructure("False", "OutOfStock", "x") + "}", "&{OutOfStock x true}"},
		"a terminal failure wins": {"deprecated: {v1beta1: {failureReason: CreateError, failureMessage: x}}, " + infrastructure("False", "OutOfStock", ""), "&{CreateError x false}"},
	} {
		if got := fmt.Sprint(failureOf(decoded[Machine](t, "status: {"+c.status+"}"))); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestShapeOf(t *testing.T) {
	const reported = "{capacity: {cpu: 4, memory: 8Gi}}"
	for name, c := range map[string]struct {
		status, template string
		annotations      map[string]string
		layer            fleet.Shape
		want, refusal    string
	}{
		"nothing known":   {status: "{}"},
		"the provider's":  {status: "{capacity: {cpu: 4}, nodeInfo: {architecture: arm64, operatingSystem: windows}}", want: "cpu:4 kubernetes.io/arch=arm64 kubernetes.io/os=windows"},
		"annotations win": {status: reported, annotations: map[string]string{"cpu": " 16 ", "maxPods": "30", "ephemeral-disk": "1Ti"}, want: "cpu:16 ephemeral-storage:1Ti memory:8Gi pods:30"},
		"GPUs":            {annotations: map[string]string{"gpu-count": "2"}, want: "nvidia.com/gpu:2"},
		"other GPUs":      {annotations: map[string]string{"gpu-count": "1", "gpu-type": "amd.com/gpu"}, want: "amd.com/gpu:1"},
		"only labels that reach the node": {
			template: "{metadata: {labels: {tier: a, node-role.kubernetes.io/db: '', a.node.cluster.x-k8s.io/b: c, xnode.cluster.x-k8s.io/b: c}}, spec: {failureDomain: z}}",
			want:     "a.node.cluster.x-k8s.io/b=c node-role.kubernetes.io/db= topology.kubernetes.io/zone=z"},
		"labels": {layer: fleet.Shape{Labels: map[string]string{"a": "old", "c": "d"}}, annotations: map[string]string{"labels": "a=new, b=,"}, want: "a=new b= c=d"},
		"taints": {template: "{spec: {taints: [{key: a, effect: NoExecute}]}}", layer: fleet.Shape{Taints: []corev1.Taint{{Key: "b", Effect: "NoSchedule"}}},
			annotations: map[string]string{"taints": "c=d:NoSchedule,e:PreferNoSchedule"}, want: "a:NoExecute b:NoSchedule c=d:NoSchedule e:PreferNoSchedule"},
		"no quantity":       {annotations: map[string]string{"memory": "8 GB"}, refusal: "no quantity"},
		"no effect":         {annotations: map[string]string{"taints": "a=b"}, refusal: "key=value:Effect"},
		"a mistyped effect": {annotations: map[string]string{"taints": "a=b:noschedule"}, refusal: "key=value:Effect"},
	} {
		t.Run(name, func(t *testing.T) {
			o := decoded[PoolObject](t, "{metadata: {annotations: {}}, spec: {template: "+c.template+" }}")
			for suffix, value := range c.annotations {
				o.Annotations[capacityPrefix+suffix] = value
			}
			shape, err := shapeOf(o, decoded[machineTemplate](t, "status: "+c.status), c.layer)
			var parts []string
			for _, name := range slices.Sorted(maps.Keys(shape.Capacity)) {
				parts = append(parts, fmt.Sprint(name, ":", new(shape.Capacity[name])))
			}
			for _, key := range slices.Sorted(maps.Keys(shape.Labels)) {
				parts = append(parts, key+"="+shape.Labels[key])
			}
			for _, taint := range shape.Taints {
				parts = append(parts, taint.ToString())
			}
			if got := strings.Join(parts, " "); c.refusal == "" && (err != nil || got != c.want) || !strings.Contains(fmt.Sprint(err), c.refusal) {
				t.Errorf("got %q and %v, want %q%s", got, err, c.want, c.refusal)
			}
		})
	}
}
