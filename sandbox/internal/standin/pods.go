package standin

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

// Settings are what the fleet file asks of an operator. They are kept in its resource's spec.sandbox.
type Settings struct {
	Template corev1.PodTemplateSpec         `json:"template"`
	Claims   []corev1.PersistentVolumeClaim `json:"claims"`
	MoveTime metav1.Duration                `json:"moveTime"`
	Legacy   bool                           `json:"legacy"`
}

// Pod returns a pod of the template, with an operator's own labels and its resource as the controller.
func (s Settings) Pod(name string, own labels.Set, owner client.Object, kind schema.GroupVersionKind) *corev1.Pod {
	t := s.Template.DeepCopy()
	t.Namespace, t.Name, t.Labels = owner.GetNamespace(), name, labels.Merge(t.Labels, own)
	t.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, kind)}
	return &corev1.Pod{ObjectMeta: t.ObjectMeta, Spec: t.Spec}
}

// Create makes a pod with its claims. They are named after the pod, so that its successor finds them.
func (s Settings) Create(ctx context.Context, c client.Client, pod *corev1.Pod) error {
	var objects []client.Object
	for _, template := range s.Claims {
		claim := template.DeepCopy()
		claim.Namespace, claim.Name = pod.Namespace, template.Name+"-"+pod.Name
		objects = append(objects, claim)
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: template.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
		}})
	}
	return kube.Ensure(ctx, c, append(objects, pod)...)
}

// MoveEnd is when a move that starts now is over.
func (s Settings) MoveEnd() *metav1.MicroTime {
	return new(metav1.NewMicroTime(time.Now().Add(s.MoveTime.Duration)))
}

// Pods are those of one resource.
type Pods []corev1.Pod

// ListPods returns a namespace's pods that have some labels.
func ListPods(ctx context.Context, c client.Reader, namespace string, own labels.Set) (Pods, error) {
	var list corev1.PodList
	err := c.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels(own))
	return list.Items, err
}

// Named returns nil if there is no such pod.
func (pods Pods) Named(name string) *corev1.Pod {
	if i := slices.IndexFunc(pods, func(p corev1.Pod) bool { return p.Name == name }); i >= 0 {
		return &pods[i]
	}
	return nil
}

// Serving counts the pods that serve.
func (pods Pods) Serving() (n int32) {
	for i := range pods {
		if Serving(&pods[i]) {
			n++
		}
	}
	return n
}

// Serving reports whether a pod exists, is ready and is not terminating.
func Serving(pod *corev1.Pod) bool { return !Gone(pod) && podutil.IsPodReady(pod) }

// Gone reports whether a pod is missing or terminating.
func Gone(pod *corev1.Pod) bool { return pod == nil || pod.DeletionTimestamp != nil }

// EmptyDir returns such a volume.
func EmptyDir(name string, medium corev1.StorageMedium) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: medium}}}
}

// AntiAffinity returns a pod's rules, to add to.
func AntiAffinity(pod *corev1.Pod) *corev1.PodAntiAffinity {
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	if pod.Spec.Affinity.PodAntiAffinity == nil {
		pod.Spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{}
	}
	return pod.Spec.Affinity.PodAntiAffinity
}

// SameNodeAs selects the nodes that run a pod with some labels.
func SameNodeAs(own labels.Set) corev1.PodAffinityTerm {
	return corev1.PodAffinityTerm{LabelSelector: &metav1.LabelSelector{MatchLabels: own}, TopologyKey: corev1.LabelHostname}
}
