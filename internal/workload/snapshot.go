package workload

import (
	"cmp"
	"slices"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// Snapshot is what a plan or a drain needs to know of a cluster. Its objects
// are shared with the cache, so they are only to be read.
type Snapshot struct {
	Nodes        map[string]*corev1.Node
	Namespaces   map[string]*corev1.Namespace
	Volumes      map[string]*corev1.PersistentVolume
	Claims       map[types.NamespacedName]*corev1.PersistentVolumeClaim
	ReplicaSets  map[types.NamespacedName]*appsv1.ReplicaSet
	Deployments  map[types.NamespacedName]*appsv1.Deployment
	StatefulSets map[types.NamespacedName]*appsv1.StatefulSet
	DaemonSets   map[types.NamespacedName]*appsv1.DaemonSet
	Jobs         map[types.NamespacedName]*batchv1.Job
	CSINodes     map[string]*storagev1.CSINode
	Services     []*corev1.Service
	// EvictionWebhooks are the admission webhooks that the API server asks about evictions.
	EvictionWebhooks []Webhook
	// Pods and Attachments are by node name.
	Pods        map[string][]*corev1.Pod
	Attachments map[string][]*storagev1.VolumeAttachment
	// Budgets and Autoscalers are by namespace.
	Budgets     map[string][]*policyv1.PodDisruptionBudget
	Autoscalers map[string][]*autoscalingv2.HorizontalPodAutoscaler
	// Missing has the optional resources that could not be listed, each with the reason.
	Missing map[string]error

	// These indexes are built on first use.
	podsByNamespace func() map[string][]*corev1.Pod
	podsByOwner     func() map[Owner][]*corev1.Pod
	budgetsByLabel  func() map[labelIn][]*policyv1.PodDisruptionBudget
	volumeGroups    func() map[string]*volumeGroup
}

// NewSnapshot files the objects under their kinds.
func NewSnapshot(objects ...runtime.Object) *Snapshot {
	s := &Snapshot{
		Nodes:        map[string]*corev1.Node{},
		Namespaces:   map[string]*corev1.Namespace{},
		Volumes:      map[string]*corev1.PersistentVolume{},
		Claims:       map[types.NamespacedName]*corev1.PersistentVolumeClaim{},
		ReplicaSets:  map[types.NamespacedName]*appsv1.ReplicaSet{},
		Deployments:  map[types.NamespacedName]*appsv1.Deployment{},
		StatefulSets: map[types.NamespacedName]*appsv1.StatefulSet{},
		DaemonSets:   map[types.NamespacedName]*appsv1.DaemonSet{},
		Jobs:         map[types.NamespacedName]*batchv1.Job{},
		CSINodes:     map[string]*storagev1.CSINode{},
		Pods:         map[string][]*corev1.Pod{},
		Attachments:  map[string][]*storagev1.VolumeAttachment{},
		Budgets:      map[string][]*policyv1.PodDisruptionBudget{},
		Autoscalers:  map[string][]*autoscalingv2.HorizontalPodAutoscaler{},
	}
	s.podsByNamespace, s.podsByOwner, s.volumeGroups = sync.OnceValue(s.indexNamespaces), sync.OnceValue(s.indexOwners), sync.OnceValue(s.groupVolumes)
	s.budgetsByLabel = sync.OnceValue(s.indexBudgets)
	for _, obj := range objects {
		switch o := obj.(type) {
		case *corev1.Node:
			s.Nodes[o.Name] = o
		case *corev1.Namespace:
			s.Namespaces[o.Name] = o
		case *corev1.PersistentVolume:
			s.Volumes[o.Name] = o
		case *corev1.PersistentVolumeClaim:
			s.Claims[Key(o)] = o
		case *appsv1.ReplicaSet:
			s.ReplicaSets[Key(o)] = o
		case *appsv1.Deployment:
			s.Deployments[Key(o)] = o
		case *appsv1.StatefulSet:
			s.StatefulSets[Key(o)] = o
		case *appsv1.DaemonSet:
			s.DaemonSets[Key(o)] = o
		case *batchv1.Job:
			s.Jobs[Key(o)] = o
		case *storagev1.CSINode:
			s.CSINodes[o.Name] = o
		case *corev1.Service:
			s.Services = append(s.Services, o)
		case *admissionv1.ValidatingWebhookConfiguration:
			for _, w := range o.Webhooks {
				s.addWebhook(w.Name, w.Rules, w.NamespaceSelector, w.ObjectSelector)
			}
		case *admissionv1.MutatingWebhookConfiguration:
			for _, w := range o.Webhooks {
				s.addWebhook(w.Name, w.Rules, w.NamespaceSelector, w.ObjectSelector)
			}
		case *corev1.Pod:
			s.Pods[o.Spec.NodeName] = append(s.Pods[o.Spec.NodeName], o)
		case *storagev1.VolumeAttachment:
			s.Attachments[o.Spec.NodeName] = append(s.Attachments[o.Spec.NodeName], o)
		case *policyv1.PodDisruptionBudget:
			s.Budgets[o.Namespace] = append(s.Budgets[o.Namespace], o)
		case *autoscalingv2.HorizontalPodAutoscaler:
			s.Autoscalers[o.Namespace] = append(s.Autoscalers[o.Namespace], o)
		}
	}
	return s
}

// Key returns an object's namespace and name.
func Key(o metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
}

// NodeOf returns a machine's Node, or nil. The provider ID decides: another VM
// may have taken the name, and the platform may not know the name yet.
func (s *Snapshot) NodeOf(m v1.MachineRef) *corev1.Node {
	if node := s.Nodes[m.Node]; node != nil && Belongs(node, m) {
		return node
	}
	if m.ProviderID != "" {
		for _, node := range s.Nodes {
			if node.Spec.ProviderID == m.ProviderID {
				return node
			}
		}
	}
	return nil
}

// Belongs reports whether a Node with the machine's node name is not another VM's.
func Belongs(node *corev1.Node, m v1.MachineRef) bool {
	return node.Spec.ProviderID == "" || m.ProviderID == "" || node.Spec.ProviderID == m.ProviderID
}

// PodsOn returns a node's pods, in order of namespace and name.
func (s *Snapshot) PodsOn(node string) []*corev1.Pod {
	return slices.SortedFunc(slices.Values(s.Pods[node]), func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

// PodsIn returns a namespace's pods, in no order.
func (s *Snapshot) PodsIn(namespace string) []*corev1.Pod { return s.podsByNamespace()[namespace] }

func (s *Snapshot) indexNamespaces() map[string][]*corev1.Pod {
	index := map[string][]*corev1.Pod{}
	for _, pods := range s.Pods {
		for _, pod := range pods {
			index[pod.Namespace] = append(index[pod.Namespace], pod)
		}
	}
	return index
}

// NamespaceLabels returns a namespace's labels, which are nil if it is unknown.
func (s *Snapshot) NamespaceLabels(name string) labels.Set {
	if ns := s.Namespaces[name]; ns != nil {
		return ns.Labels
	}
	return nil
}

// Readiness returns the status of a node's Ready condition. Unknown means that its kubelet is silent.
func Readiness(node *corev1.Node) corev1.ConditionStatus {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c.Status
		}
	}
	return corev1.ConditionFalse
}

// Finished reports whether a pod's containers have ended for good.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Live reports whether a pod is neither finished nor terminating.
func Live(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !Finished(pod) }
