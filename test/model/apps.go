package model

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// runApps starts the workload cluster's controllers, its scheduler and its kubelets. They act late, on what is there by then.
func (w *world) runApps() {
	w.disruption = w.newController(w.syncBudgets)
	controllers := []*controller{w.newController(w.syncDeployments), w.newController(w.syncStatefulSets), w.newController(w.syncPods),
		w.disruption, w.newController(w.syncAttachments)}
	for _, s := range []*store{w.nodes.store, w.pods.store, w.apps.store, w.statefulSets.store, w.budgets.store, w.attachments.store} {
		s.follow(theCluster, func(change) {
			for _, c := range controllers {
				c.enqueue("all")
			}
		})
	}
}

func appLabels(app string) map[string]string { return map[string]string{"app": app} }

func (w *world) addDeployment(name string, replicas int32) {
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name}}
	d.Spec.Replicas, d.Spec.Selector = &replicas, &metav1.LabelSelector{MatchLabels: appLabels(name)}
	d.Spec.Strategy.Type = appsv1.RollingUpdateDeploymentStrategyType
	w.apps.create(d)
	w.replicaSets.create(&appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: ownedBy(d)}})
}

// addStatefulSet has one pod, with a volume of the same name.
func (w *world) addStatefulSet() {
	const name = "db"
	named := metav1.ObjectMeta{Name: name}
	w.volumes.create(&corev1.PersistentVolume{ObjectMeta: named, Spec: corev1.PersistentVolumeSpec{ClaimRef: &corev1.ObjectReference{Namespace: appsNamespace, Name: name}}})
	w.claims.create(&corev1.PersistentVolumeClaim{ObjectMeta: named, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: name}})
	w.statefulSets.create(&appsv1.StatefulSet{ObjectMeta: named, Spec: appsv1.StatefulSetSpec{Replicas: new(int32(1))}})
}

func (w *world) podsOn(node string) []*corev1.Pod {
	return w.pods.where(func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node })
}

func (w *world) livePods(app string) []*corev1.Pod {
	return w.pods.where(func(pod *corev1.Pod) bool { return pod.Labels["app"] == app && !deleting(pod) })
}

func ready(pod *corev1.Pod) bool { return len(pod.Status.Conditions) > 0 && !deleting(pod) }

func (w *world) createPod(name string, owner object, volumes ...corev1.Volume) {
	w.pods.create(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: appLabels(owner.GetName()), OwnerReferences: ownedBy(owner)},
		Spec: corev1.PodSpec{Volumes: volumes}, Status: corev1.PodStatus{Phase: corev1.PodPending}})
}

func (w *world) syncDeployments(string) {
	for _, d := range w.apps.all() {
		want, pods := int(*d.Spec.Replicas), w.livePods(d.Name)
		for range want - len(pods) {
			w.createPod(fmt.Sprint(d.Name, "-", w.revision), w.replicaSets.get(d.Name))
		}
		// A ReplicaSet gives up its unready pods first, and then its newest.
		slices.SortStableFunc(pods, func(a, b *corev1.Pod) int {
			return cmp.Or(len(a.Status.Conditions)-len(b.Status.Conditions), cmp.Compare(b.UID, a.UID))
		})
		for _, pod := range pods[:max(len(pods)-want, 0)] {
			_ = w.pods.deleteIf(w.pods.find(pod.Name), &metav1.DeleteOptions{}) // it has no precondition
		}
		all, up := int32(len(pods)), int32(count(pods, ready))
		if set := w.replicaSets.get(d.Name); set.Spec.Replicas == nil || *set.Spec.Replicas != *d.Spec.Replicas {
			w.replicaSets.edit(d.Name, func(set *appsv1.ReplicaSet) { set.Spec.Replicas = d.Spec.Replicas })
		}
		if s := d.Status; s.ObservedGeneration != d.Generation || s.Replicas != all || s.ReadyReplicas != up {
			w.apps.edit(d.Name, func(d *appsv1.Deployment) {
				d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: all, UpdatedReplicas: all, ReadyReplicas: up, AvailableReplicas: up}
			})
		}
	}
}

func (w *world) syncStatefulSets(string) {
	for _, set := range w.statefulSets.all() {
		if name := set.Name + "-0"; w.pods.get(name) == nil {
			claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: set.Name}
			w.createPod(name, set, corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}})
		}
	}
}

// once runs something slow one time for a key, however many syncs ask for it.
func (w *world) once(key string, takes time.Duration, do func()) {
	if !w.begun[key] {
		w.begun[key] = true
		w.slowly(takes, do)
	}
}

// syncPods is the scheduler, the kubelets, and the collector of the pods of deleted nodes.
func (w *world) syncPods(string) {
	for _, pod := range w.pods.all() {
		ifStill := func(do func()) func() {
			return func() {
				if now := w.pods.get(pod.Name); now != nil && now.UID == pod.UID {
					do()
				}
			}
		}
		switch node := pod.Spec.NodeName; {
		case node == "":
			w.schedule(pod)
		case w.nodes.get(node) == nil:
			w.pods.delete(pod.Name, 0)
		case !w.nodeReady(node):
		case deleting(pod):
			w.once("stop "+string(pod.UID), 200*time.Millisecond, ifStill(func() { w.pods.delete(pod.Name, 0) }))
		case !ready(pod) && w.mounted(pod):
			w.once("start "+string(pod.UID), 400*time.Millisecond, ifStill(func() {
				w.pods.edit(pod.Name, func(pod *corev1.Pod) {
					pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
				})
			}))
		}
	}
}

func (w *world) schedule(pod *corev1.Pod) {
	open := w.nodes.where(func(node *corev1.Node) bool {
		repels := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule })
		return !node.Spec.Unschedulable && !repels && w.nodeReady(node.Name)
	})
	if len(open) == 0 {
		return
	}
	best := slices.DeleteFunc(slices.Clone(open), func(node *corev1.Node) bool { return len(node.Spec.Taints) > 0 })
	if len(best) == 0 {
		best = open
	}
	node := best[w.dice.IntN(len(best))].Name
	if slices.ContainsFunc(open, func(node *corev1.Node) bool { return node.Name == w.preferredNode }) {
		node = w.preferredNode
	}
	w.pods.edit(pod.Name, func(pod *corev1.Pod) { pod.Spec.NodeName = node })
}

func (w *world) mounted(pod *corev1.Pod) bool {
	a := w.attachments.get(pod.Labels["app"])
	return len(pod.Spec.Volumes) == 0 || (a != nil && a.Spec.NodeName == pod.Spec.NodeName && !deleting(a))
}

// syncAttachments attaches a volume to one node at a time.
func (w *world) syncAttachments(string) {
	for _, set := range w.statefulSets.all() {
		var node string
		if pod := w.pods.get(set.Name + "-0"); pod != nil {
			node = pod.Spec.NodeName
		}
		switch a := w.attachments.get(set.Name); {
		case a == nil && node != "":
			w.attachments.create(&storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: set.Name, Finalizers: []string{"external-attacher/model"}},
				Spec: storagev1.VolumeAttachmentSpec{NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &set.Name}}})
		case a == nil:
		case deleting(a):
			w.once("detach "+string(a.UID), w.detach, func() {
				w.attachments.edit(set.Name, func(a *storagev1.VolumeAttachment) { a.Finalizers = nil })
			})
		case a.Spec.NodeName != node:
			w.attachments.delete(set.Name, 0)
		}
	}
}
