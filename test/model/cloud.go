package model

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeshed/nodeshed/test/record"
)

// brokenImage makes VMs that never join.
const brokenImage = "broken"

// vm is the truth about a machine, whatever its objects say.
type vm struct {
	machine, node            string
	joined, going, destroyed bool
	// hooked is set once Cluster API has waited for a pre-terminate hook.
	hooked bool
	// stoppedAt is zero while it runs.
	stoppedAt time.Time
	// member is set while it counts toward etcd's majority.
	member, leaving bool
}

func (v *vm) providerID() string { return "model://" + v.machine }

func (v *vm) serving() bool { return v != nil && v.joined && v.stoppedAt.IsZero() && !v.destroyed }

// tellOfVMs wakes a machine controller for what it polls or watches outside the management cluster.
func (w *world) tellOfVMs(machines *controller) {
	w.onVMChange = append(w.onVMChange, machines.enqueue)
	for _, s := range []*store{w.pods.store, w.budgets.store, w.attachments.store} {
		s.follow(theCluster, func(change) {
			for _, m := range w.machines.where(func(m *resource) bool { return deleting(m) }) {
				machines.enqueue(m.Name)
			}
		})
	}
}

func (w *world) changed(v *vm) {
	for _, tell := range w.onVMChange {
		tell(v.machine)
	}
}

func (w *world) enter(e record.Entry, v *vm) {
	e.Time, e.Machine, e.Node = time.Now(), v.machine, v.node
	w.log("ledger: %s %s %v %v", e.Event, e.Machine, e.Pods, e.Volumes)
	w.record.Ledger = append(w.record.Ledger, e)
}

// provision returns a machine's VM, and creates it the first time.
func (w *world) provision(m *resource) *vm {
	if v := w.vms[m.Name]; v != nil {
		return v
	}
	v := &vm{machine: m.Name, node: "node-" + m.Name}
	// A controller whose cache is behind finds, when it writes, that the machine has gone.
	if live := w.machines.get(m.Name); live == nil || deleting(live) {
		return v
	}
	w.vms[m.Name] = v
	w.enter(record.Entry{Event: "created"}, v)
	if m.Spec.Image != brokenImage && !w.outOfStock {
		w.slowly(w.boot, func() { w.join(v, m) })
	}
	return v
}

func (w *world) join(v *vm, m *resource) {
	if v.going {
		return
	}
	v.joined, v.member = true, runsEtcd(m) && !v.leaving
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: v.node, Labels: map[string]string{corev1.LabelHostname: v.node}}}
	node.Spec.ProviderID = v.providerID()
	node.Status.Allocatable = corev1.ResourceList{corev1.ResourcePods: quantity.MustParse("110")}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	w.nodes.create(node)
	w.changed(v)
}

// setRunning stops a VM, or starts it again.
func (w *world) setRunning(v *vm, running bool) {
	if !v.joined || v.destroyed || running == v.serving() {
		return
	}
	w.log("%s runs: %t", v.machine, running)
	v.stoppedAt = time.Time{}
	readiness := corev1.ConditionTrue
	if !running {
		v.stoppedAt, readiness = time.Now(), corev1.ConditionUnknown
	}
	w.nodes.edit(v.node, func(node *corev1.Node) { node.Status.Conditions[0].Status = readiness })
	w.changed(v)
}

func (w *world) nodeReady(name string) bool {
	node := w.nodes.get(name)
	return node != nil && node.Status.Conditions[0].Status == corev1.ConditionTrue
}

// drain is a platform's own, and reports whether it is done. It does not wait for the pods of a dead node.
func (w *world) drain(v *vm, force bool) bool {
	if !v.serving() {
		return true
	}
	w.nodes.edit(v.node, func(node *corev1.Node) { node.Spec.Unschedulable = true })
	pods := w.podsOn(v.node)
	for _, pod := range pods {
		if force {
			w.pods.delete(pod.Name, 0)
		} else {
			_ = w.evict(pod.Name, &metav1.DeleteOptions{}) // it is asked again when the budget changes
		}
	}
	return len(pods) == 0
}

func (w *world) volumesOn(v *vm) (names []string) {
	for _, a := range w.attachments.where(func(a *storagev1.VolumeAttachment) bool { return a.Spec.NodeName == v.node }) {
		names = append(names, *a.Spec.Source.PersistentVolumeName)
	}
	return names
}

func (w *world) detached(v *vm) bool { return !v.serving() || len(w.volumesOn(v)) == 0 }

// destroy reports whether the VM is gone, and then deletes its Node.
func (w *world) destroy(v *vm) bool {
	switch {
	case v == nil:
		return true
	case v.destroyed:
		w.nodes.delete(v.node, 0)
		return true
	case !v.going:
		v.going = true
		asked := time.Now()
		e := record.Entry{Event: "destroyed", Volumes: w.volumesOn(v)}
		for _, pod := range w.podsOn(v.node) {
			e.Pods = append(e.Pods, pod.Name)
		}
		w.slowly(w.teardown, func() {
			e.NodeWentFirst = v.joined && w.nodes.get(v.node) == nil
			w.keepingQuorum(v, asked, func() { v.destroyed = true })
			w.enter(e, v)
			w.changed(v)
		})
	}
	return false
}
