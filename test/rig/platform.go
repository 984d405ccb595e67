package rig

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	// TestHook is a pre-terminate hook with which a test holds a deleting machine.
	TestHook = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/test"
	// TestFinalizer does that on Gardener and Karpenter, which have no hooks. It holds the Machine, and not the VM.
	TestFinalizer = "example.com/test"

	// FenceLabel keeps one of Gardener's sets from making machines.
	FenceLabel = "node.machine.sapcloud.io/scale-up-disabled"
	// DoNotDisrupt keeps Karpenter from a node, or from evicting a pod.
	DoNotDisrupt = "karpenter.sh/do-not-disrupt"
	// Priority orders Gardener's victims, lowest first. The default is 3.
	Priority = "machinepriority.machine.sapcloud.io"
)

// Gardener reports whether MCM runs the cluster's machines, and not Cluster API.
func (c Cluster) Gardener() bool { return c.Kind == "Gardener" }

// own takes MachineKind, SetKind and DeploymentKind to mean those of the cluster's platform.
func (c Cluster) own(kind schema.GroupVersionKind) schema.GroupVersionKind {
	if c.Gardener() && kind.Group == MachineKind.Group {
		kind.Group, kind.Version = "machine.sapcloud.io", "v1alpha1"
	}
	if c.Karpenter() && kind.Group == MachineKind.Group {
		return schema.FromAPIVersionAndKind("karpenter.sh/v1", map[bool]string{true: "NodeClaim", false: "NodePool"}[kind == MachineKind])
	}
	return kind
}

// MachineObject is a handle on a machine, for a request that needs no read.
func (c Cluster) MachineObject(m Machine) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(c.own(MachineKind))
	u.SetNamespace(c.Namespace)
	u.SetName(m.Name)
	return u
}

func (c Cluster) nodeOf(machine *unstructured.Unstructured) string {
	if c.Karpenter() {
		node, _, _ := unstructured.NestedString(machine.Object, "status", "nodeName")
		return node
	}
	if !c.Gardener() {
		node, _, _ := unstructured.NestedString(machine.Object, "status", "nodeRef", "name")
		return node
	}
	// MCM names the node before it joins.
	phase, _, _ := unstructured.NestedString(machine.Object, "status", "currentStatus", "phase")
	if slices.Contains([]string{"", "Pending", "CrashLoopBackOff"}, phase) {
		return ""
	}
	return machine.GetLabels()["node"]
}

// Mark asks the platform to pick this machine at the next scale-down. Karpenter has no such mark.
func (p *Pool) Mark(m Machine) {
	p.T.Helper()
	if p.Gardener() {
		p.Annotate(p.T, MachineKind, m.Name, Priority, "1")
	} else if !p.Karpenter() {
		p.Annotate(p.T, MachineKind, m.Name, "cluster.x-k8s.io/delete-machine", "yes")
	}
}

// Recipe removes a machine the usual way: mark it, then lower the count.
func (p *Pool) Recipe(m Machine) {
	p.T.Helper()
	p.Mark(m)
	p.Resize(-1)
}

// Hold keeps a machine from going once it is deleted, until Unhold.
func (p *Pool) Hold(m Machine) {
	p.T.Helper()
	if p.Gardener() || p.Karpenter() {
		p.Patch(p.T, MachineKind, m.Name, fmt.Sprintf(`[{"op":"add","path":"/metadata/finalizers/0","value":%q}]`, TestFinalizer))
	} else {
		p.Annotate(p.T, MachineKind, m.Name, TestHook, "")
	}
}

// Unhold undoes Hold.
func (p *Pool) Unhold(m Machine) {
	p.T.Helper()
	if !p.Gardener() && !p.Karpenter() {
		p.Annotate(p.T, MachineKind, m.Name, TestHook, nil)
		return
	}
	Eventually(p.T, "the hold on "+m.Name+" to be lifted", func() error {
		u := p.Object(p.T, MachineKind, m.Name)
		u.SetFinalizers(slices.DeleteFunc(u.GetFinalizers(), func(f string) bool { return f == TestFinalizer }))
		return p.Management.Update(p.T.Context(), u)
	})
}

// held reports whether a deleting machine waits for nothing but Unhold.
func (m Machine) held() bool {
	_, hooked := m.Annotations[TestHook]
	return hooked || slices.Equal(m.Finalizers, []string{TestFinalizer})
}
