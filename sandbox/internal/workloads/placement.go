package workloads

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
)

var topologyKeys = map[string]string{fleetfile.Hostname: corev1.LabelHostname, fleetfile.Zone: corev1.LabelTopologyZone}

// place gives a pod the workload's scheduling constraints.
func place(pod *corev1.PodSpec, w fleetfile.Workload) {
	pod.NodeSelector = map[string]string{}
	maps.Copy(pod.NodeSelector, w.NodeSelector)
	if w.Pool != "" {
		pod.NodeSelector[cloud.PoolLabel] = w.Pool
		// Naming an etcd or control-plane pool must be enough to run there.
		for _, key := range []string{cloud.EtcdRole, cloud.ControlPlaneRole} {
			pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
		}
	}
	if w.TopologySpread != "" {
		pod.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: topologyKeys[w.TopologySpread], WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selector(w.Name),
		}}
	}
	if a := affinity(w.Placement); a != (corev1.Affinity{}) {
		pod.Affinity = &a
	}
}

func affinity(p fleetfile.Placement) (a corev1.Affinity) {
	if p.PreferredNode != "" {
		a.NodeAffinity = &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
			Weight: 100,
			Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{
				Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{p.PreferredNode},
			}}},
		}}}
	}
	if p.PodAffinity != nil {
		a.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms(*p.PodAffinity)}
	}
	if p.PodAntiAffinity != nil {
		a.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms(*p.PodAntiAffinity)}
	}
	return a
}

func terms(t fleetfile.AffinityTerm) []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{{LabelSelector: selector(t.Workload), TopologyKey: topologyKeys[t.Topology]}}
}
