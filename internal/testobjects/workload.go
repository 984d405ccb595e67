package testobjects

import (
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Namespace holds every workload built here.
const Namespace = "shop"

func meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: Namespace, Name: name, UID: types.UID(name)}
}

func controller(kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}}
}

// Node returns a ready node with 4 cpus and 8Gi, on the VM of Machine(name).
func Node(name string, options ...func(*corev1.Node)) *corev1.Node {
	return with(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Spec:       corev1.NodeSpec{ProviderID: "vm://" + name},
		Status: corev1.NodeStatus{
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Allocatable: corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("8Gi"), "pods": resource.MustParse("110")},
		},
	}, options)
}

// Unreachable is a node whose kubelet is silent.
func Unreachable(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionUnknown }

// InZone puts a node in a zone.
func InZone(zone string) func(*corev1.Node) {
	return func(n *corev1.Node) { n.Labels[corev1.LabelTopologyZone] = zone }
}

// Pod returns a ready pod named "APP-N", labelled app=APP, of ReplicaSet "APP-rs".
func Pod(name, node string, options ...func(*corev1.Pod)) *corev1.Pod {
	app, _, _ := strings.Cut(name, "-")
	pod := &corev1.Pod{
		ObjectMeta: meta(name),
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{}}}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
	pod.Labels, pod.OwnerReferences = map[string]string{"app": app}, controller("ReplicaSet", app+"-rs")
	return with(pod, options)
}

// OwnedBy gives a pod another kind of controller, named after its app.
func OwnedBy(kind string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.OwnerReferences = controller(kind, p.Labels["app"]) }
}

// Bare is a pod without a controller.
func Bare(p *corev1.Pod) { p.OwnerReferences = nil }

// Unready is a running pod that is not ready.
func Unready(p *corev1.Pod) { p.Status.Conditions[0].Status = corev1.ConditionFalse }

// Terminating is a pod that has been deleted.
func Terminating(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Unix(1, 0)) }

// InPhase is a pod that is not running.
func InPhase(phase corev1.PodPhase) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Status.Phase, p.Status.Conditions = phase, nil }
}

// Pinned is a pod that was created with its node's name.
func Pinned(p *corev1.Pod) {
	p.ManagedFields = []metav1.ManagedFieldsEntry{Managed("kube-controller-manager", `{"f:spec":{"f:nodeName":{}}}`)}
}

// ToleratesAll is a pod that no taint keeps off a node.
func ToleratesAll(p *corev1.Pod) {
	p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

// Annotated sets an annotation of a pod.
func Annotated(key, value string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, value) }
}

// Requests sets one of a pod's requests.
func Requests(name corev1.ResourceName, amount string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests[name] = resource.MustParse(amount) }
}

// Mounts gives a pod the claim of Volume(name).
func Mounts(name string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name + "-claim"}}
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	}
}

// Volume returns a CSI volume and the claim "NAME-claim" that is bound to it.
func Volume(name string, options ...func(*corev1.PersistentVolume)) []runtime.Object {
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "disk", VolumeHandle: "handle-" + name}
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: Namespace, Name: name + "-claim"}
	return []runtime.Object{with(volume, options), &corev1.PersistentVolumeClaim{ObjectMeta: meta(name + "-claim"), Spec: corev1.PersistentVolumeClaimSpec{VolumeName: name}}}
}

// Only limits a volume to the nodes that have a label.
func Only(key, value string) func(*corev1.PersistentVolume) {
	return func(v *corev1.PersistentVolume) {
		v.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: NodesWith(key, value)}
	}
}

// NodesWith selects the nodes that have a label.
func NodesWith(key, value string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
	}}}
}

// Deployment returns a Deployment and the ReplicaSet that its app's pods belong to.
func Deployment(app string, replicas int32) []runtime.Object {
	set := &appsv1.ReplicaSet{ObjectMeta: meta(app + "-rs")}
	set.OwnerReferences = controller("Deployment", app)
	return []runtime.Object{&appsv1.Deployment{ObjectMeta: meta(app), Spec: appsv1.DeploymentSpec{Replicas: &replicas}}, set}
}

// Budget returns the budget of an app, with the status that its controller would give it.
func Budget(app string, minAvailable, healthy, pods int32, options ...func(*policyv1.PodDisruptionBudget)) *policyv1.PodDisruptionBudget {
	return with(&policyv1.PodDisruptionBudget{
		ObjectMeta: meta(app),
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}, MinAvailable: new(intstr.FromInt32(minAvailable)),
		},
		Status: policyv1.PodDisruptionBudgetStatus{
			DesiredHealthy: minAvailable, CurrentHealthy: healthy, ExpectedPods: pods, DisruptionsAllowed: max(healthy-minAvailable, 0),
		},
	}, options)
}

// ForAll makes a budget the budget "all", whose empty selector matches every pod.
func ForAll(b *policyv1.PodDisruptionBudget) {
	b.ObjectMeta, b.Spec.Selector = meta("all"), &metav1.LabelSelector{}
}

// Managed returns an entry of managedFields.
func Managed(manager, fields string) metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{Manager: manager, FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(fields)}
}

// Labelled sets a label of a pod.
func Labelled(key, value string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Labels[key] = value }
}

// OperatorsOwn makes a custom resource, named after the object, its controller.
func OperatorsOwn[T metav1.Object](o T) {
	name, _, _ := strings.Cut(o.GetName(), "-")
	owners := controller("Widget", name)
	owners[0].APIVersion = "example.com/v1"
	o.SetOwnerReferences(owners)
}

// WithVolume gives a pod a volume named "tmp".
func WithVolume(source corev1.VolumeSource) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: "tmp", VolumeSource: source})
	}
}

// Autoscaler returns the HorizontalPodAutoscaler "hpa" of an app's Deployment.
func Autoscaler(app string, most int32, options ...func(*autoscalingv2.HorizontalPodAutoscaler)) *autoscalingv2.HorizontalPodAutoscaler {
	return with(&autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: meta("hpa"), Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		MaxReplicas: most, ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{Kind: "Deployment", Name: app},
	}}, options)
}

// Webhook returns the webhook "hook" for these resources, with the namespace that it may select. Unless narrow, it selects them all.
func Webhook(narrow bool, resources ...string) []runtime.Object {
	hook := admissionv1.ValidatingWebhook{Name: "hook", Rules: []admissionv1.RuleWithOperations{{
		Operations: []admissionv1.OperationType{admissionv1.Create}, Rule: admissionv1.Rule{APIGroups: []string{""}, Resources: resources},
	}}}
	labels := map[string]string{corev1.LabelMetadataName: Namespace}
	if narrow {
		hook.NamespaceSelector = &metav1.LabelSelector{MatchLabels: labels}
	}
	return []runtime.Object{&admissionv1.ValidatingWebhookConfiguration{Webhooks: []admissionv1.ValidatingWebhook{hook}},
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace, Labels: labels}}}
}
