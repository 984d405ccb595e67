package forecast

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/test/rig"
)

const (
	csiDriver   = "disk.sandbox.nodeshed.io"
	taintKey    = "example.com/dedicated"
	sharedLabel = "shared-budget"
)

var topologyKeys = map[string]string{byHost: corev1.LabelHostname, byZone: corev1.LabelTopologyZone}

// ownKey is a topology key that only this lane's nodes have.
func (l *lane) ownKey(by string) string { return l.Name + ".example.com/" + by }

func (l *lane) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: l.NS, Name: name}
}

// object is the workload's controller, or the pod that has none.
func (l *lane) object(w *workload) client.Object {
	meta, selector, template := l.meta(w.Name), rig.Selector(w.Name), l.template(w)
	switch w.Kind {
	case barePod:
		meta.Labels, meta.Annotations = template.Labels, template.Annotations
		return &corev1.Pod{ObjectMeta: meta, Spec: template.Spec}
	case daemonSet:
		return &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}}
	case job:
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
		j := &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Parallelism: new(w.Replicas), Template: template}}
		if w.NoRetries {
			j.Spec.BackoffLimit = new(int32(0))
		}
		return j
	case statefulSet:
		set := &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: new(w.Replicas), Selector: selector, Template: template}}
		if !w.OrderedReady {
			set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
		}
		for n := range w.Claims {
			set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates,
				corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: volumeName(n)}, Spec: claimSpec()})
		}
		return set
	}
	return &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: new(w.Replicas), Selector: selector, Template: template}}
}

func (l *lane) template(w *workload) corev1.PodTemplateSpec {
	t := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": w.Name}, Annotations: map[string]string{}},
		Spec: corev1.PodSpec{
			NodeSelector: map[string]string{rig.PoolLabel: l.Name},
			Affinity:     l.affinity(w),
			Containers: []corev1.Container{{Name: "main", Image: "sandbox.invalid/app", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
				corev1.ResourceCPU:    *resource.NewMilliQuantity(w.MilliCPU, resource.DecimalSI),
				corev1.ResourceMemory: *resource.NewQuantity(w.MiB<<20, resource.BinarySI),
			}}}},
		},
	}
	rig.Sandboxed("start-seconds", fmt.Sprint(w.StartSeconds))(&t)
	// A controller that never sees a pod terminate misses a Job's failure, and holds a StatefulSet's budget for two minutes.
	if w.Kind == statefulSet || w.Kind == job {
		rig.Sandboxed("stop-seconds", "0.5")(&t)
	}
	if w.CrashLoops {
		rig.Sandboxed("crash-loop", "yes")(&t)
	}
	if w.Shared {
		t.Labels[sharedLabel] = "yes"
	}
	if w.Tolerates {
		t.Spec.Tolerations = []corev1.Toleration{{Key: taintKey, Operator: corev1.TolerationOpExists}}
	}
	if w.HostPort != 0 {
		t.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: w.HostPort, HostPort: w.HostPort}}
	}
	for _, c := range w.Spread {
		t.Spec.TopologySpreadConstraints = append(t.Spec.TopologySpreadConstraints, l.constraint(w, c))
	}
	addVolumes(&t.Spec, w)
	return t
}

func addVolumes(pod *corev1.PodSpec, w *workload) {
	mount := func(name string) {
		pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
	}
	if w.EmptyDir {
		mount("scratch")
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	}
	for n := range w.Claims {
		if mount(volumeName(n)); w.Kind != statefulSet {
			pod.Volumes = append(pod.Volumes, corev1.Volume{Name: volumeName(n), VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimName(w, 0, n)},
			}})
		}
	}
}

func (l *lane) constraint(w *workload, c spread) corev1.TopologySpreadConstraint {
	out := corev1.TopologySpreadConstraint{TopologyKey: topologyKeys[c.By], MaxSkew: c.MaxSkew, WhenUnsatisfiable: corev1.DoNotSchedule,
		LabelSelector: rig.Selector(w.Name), MatchLabelKeys: revisionKeys(c.MatchLabelKeys)}
	if c.MinDomains > 0 {
		out.MinDomains = &c.MinDomains
	}
	if c.NodeTaintsPolicy != "" {
		out.NodeTaintsPolicy = &c.NodeTaintsPolicy
	}
	// With Ignore, every node that has the key counts, in whichever lane.
	if c.NodeAffinityPolicy != "" {
		out.NodeAffinityPolicy, out.TopologyKey = &c.NodeAffinityPolicy, l.ownKey(c.By)
	}
	return out
}

func revisionKeys(wanted bool) []string {
	if !wanted {
		return nil
	}
	return []string{appsv1.DefaultDeploymentUniqueLabelKey}
}

func (l *lane) affinity(w *workload) *corev1.Affinity {
	terms := func(t *term) []corev1.PodAffinityTerm {
		return []corev1.PodAffinityTerm{{TopologyKey: topologyKeys[t.By], LabelSelector: rig.Selector(t.App), MatchLabelKeys: revisionKeys(t.MatchLabelKeys)}}
	}
	a := &corev1.Affinity{}
	if w.Affinity != nil {
		a.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms(w.Affinity)}
	}
	if w.AntiAffinity != nil {
		a.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms(w.AntiAffinity)}
	}
	if w.AvoidsZone != "" || w.Prefers != nil {
		a.NodeAffinity = &corev1.NodeAffinity{}
	}
	if w.AvoidsZone != "" {
		a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = nodesWhere(corev1.LabelTopologyZone, corev1.NodeSelectorOpNotIn, w.AvoidsZone)
	}
	if w.Prefers != nil {
		a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.PreferredSchedulingTerm{
			{Weight: 100, Preference: nodesWhere(corev1.LabelHostname, corev1.NodeSelectorOpIn, l.nodes[*w.Prefers]).NodeSelectorTerms[0]}}
	}
	return a
}

func nodesWhere(key string, op corev1.NodeSelectorOperator, value string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: op, Values: []string{value}}}}}}
}

func volumeName(n int) string { return fmt.Sprint("data", n) }

// claimName is the one that a StatefulSet would give.
func claimName(w *workload, replica, n int) string {
	return fmt.Sprintf("%s-%s-%d", volumeName(n), w.Name, replica)
}

func claimSpec() corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		StorageClassName: new(""), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}
}

// volume is what a provisioner would make for a claim whose first pod ran on this node.
func (l *lane) volume(claim *corev1.PersistentVolumeClaim, reach, node, zone string) *corev1.PersistentVolume {
	v := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: claim.Name, Labels: map[string]string{rig.PoolLabel: l.Name}},
		Spec: corev1.PersistentVolumeSpec{Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes,
			ClaimRef: &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}},
	}
	if reach == local {
		v.Spec.Local = &corev1.LocalVolumeSource{Path: "/mnt/" + claim.Name}
		v.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: nodesWhere(corev1.LabelHostname, corev1.NodeSelectorOpIn, node)}
		return v
	}
	v.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: csiDriver, VolumeHandle: claim.Name}
	if reach == zonal {
		v.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: nodesWhere(corev1.LabelTopologyZone, corev1.NodeSelectorOpIn, zone)}
	}
	return v
}

// budget takes a bound such as "min 1" or "max 25%".
func (l *lane) budget(name, bound string, selector *metav1.LabelSelector) *policyv1.PodDisruptionBudget {
	b := &policyv1.PodDisruptionBudget{ObjectMeta: l.meta(name), Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector}}
	if kind, value, _ := strings.Cut(bound, " "); kind == "min" {
		b.Spec.MinAvailable = new(intstr.Parse(value))
	} else {
		b.Spec.MaxUnavailable = new(intstr.Parse(value))
	}
	return b
}

func (l *lane) autoscaler(w *workload) *autoscalingv2.HorizontalPodAutoscaler {
	return &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: l.meta(w.Name), Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		MinReplicas: new(w.Replicas), MaxReplicas: 2 * w.Replicas,
		ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: deployment, Name: w.Name},
	}}
}
