package check

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// Preset is a check for a well-known system that keeps replicas on nodes.
type Preset struct {
	v1.Check
	// Product is the system's name, and Runs tells the pods that hold its replicas.
	Product string
	Runs    func(*corev1.Pod) bool
}

// Presets returns those that docs/tasks/rotate-a-pool.md lists.
func Presets() []Preset {
	return []Preset{
		{
			Product: "Longhorn", Runs: func(p *corev1.Pod) bool { return p.Labels["longhorn.io/component"] == "instance-manager" },
			// A detached volume's robustness is unknown.
			Check: v1.Check{Name: "longhorn", APIVersion: "longhorn.io/v1beta2", Kind: "Volume", AllowEmpty: true,
				Expression: "object.status.robustness == 'healthy' || (object.status.state == 'detached' && object.status.robustness == 'unknown')"},
		},
		{
			Product: "Rook", Runs: func(p *corev1.Pod) bool {
				return p.Labels["app"] == "rook-ceph-osd" || p.Labels["app"] == "rook-ceph-mon"
			},
			// Rook asks Ceph for its health once a minute.
			Check: v1.Check{Name: "rook", APIVersion: "ceph.rook.io/v1", Kind: "CephCluster", HoldFor: &metav1.Duration{Duration: 90 * time.Second},
				Expression: "object.status.ceph.health == 'HEALTH_OK'"},
		},
		{
			Product: "CloudNativePG", Runs: func(p *corev1.Pod) bool { return p.Labels["cnpg.io/cluster"] != "" },
			// The status leaves readyInstances out when it is 0.
			Check: v1.Check{Name: "cloudnative-pg", APIVersion: "postgresql.cnpg.io/v1", Kind: "Cluster",
				Expression: "object.status.?readyInstances.orValue(0) == object.spec.instances && object.status.currentPrimary == object.status.targetPrimary"},
		},
	}
}
