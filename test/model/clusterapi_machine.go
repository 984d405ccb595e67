package model

import (
	"slices"
	"strings"
)

const (
	machineFinalizer  = "machine.cluster.x-k8s.io"
	preDrainHooks     = "pre-drain.delete.hook.machine.cluster.x-k8s.io/"
	preTerminateHooks = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/"
	excludeDrain      = "machine.cluster.x-k8s.io/exclude-node-draining"
	excludeVolumeWait = "machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach"

	atPreTerminateHook = "WaitingForPreTerminateHook"
)

func (c *capiManager) syncMachine(name string) {
	w, m := c.w, c.machines.get(name)
	switch {
	case m == nil:
	case deleting(m):
		c.deleteMachine(m)
	case !slices.Contains(m.Finalizers, machineFinalizer):
		w.addFinalizer(name, machineFinalizer)
	default:
		vm := w.provision(m)
		joined, ready := w.nodes.get(vm.node) != nil, w.nodeReady(vm.node)
		w.machines.edit(name, func(m *resource) {
			m.Spec.ProviderID, m.Status.Phase = vm.providerID(), "Provisioning"
			if joined {
				m.Status.NodeRef.Name, m.Status.Phase = vm.node, "Running"
			}
			m.setCondition("Ready", ready, "")
			m.setCondition("Available", ready, "")
		})
	}
}

func (c *capiManager) deleteMachine(m *resource) {
	step := c.deletionStep(m)
	if step == "" {
		c.w.dropFinalizer(m.Name, machineFinalizer)
		return
	}
	c.w.machines.edit(m.Name, func(m *resource) {
		if vm := c.w.vms[m.Name]; vm != nil && c.w.nodes.get(vm.node) != nil {
			m.Spec.ProviderID, m.Status.NodeRef.Name = vm.providerID(), vm.node
		}
		m.Status.Phase = "Deleting"
		m.setCondition("Deleting", true, step)
		m.setCondition("Ready", false, "")
		m.setCondition("Available", false, "")
	})
}

// deletionStep does what it can, and names what is left to wait for.
func (c *capiManager) deletionStep(m *resource) string {
	w, vm := c.w, c.w.vms[m.Name]
	// Upstream never goes back to the drain once it has waited for a pre-terminate hook, or asked for the VM's deletion.
	pastDrain := vm != nil && (vm.hooked || vm.going)
	switch {
	case hooks(m, preDrainHooks) > 0:
		return "WaitingForPreDrainHook"
	case !pastDrain && !m.annotated(excludeDrain) && !w.drain(vm, false):
		return "DrainingNode"
	case !pastDrain && !m.annotated(excludeVolumeWait) && !w.detached(vm):
		return "WaitingForVolumeDetach"
	case hooks(m, preTerminateHooks) > 0:
		if vm != nil {
			vm.hooked = true
		}
		return atPreTerminateHook
	case !w.destroy(vm):
		return "WaitingForInfrastructureDeletion"
	}
	return ""
}

func hooks(m *resource, prefix string) (n int) {
	for key := range m.Annotations {
		if strings.HasPrefix(key, prefix) {
			n++
		}
	}
	return n
}

func (w *world) addFinalizer(machine, finalizer string) {
	w.machines.edit(machine, func(m *resource) {
		if !deleting(m) && !slices.Contains(m.Finalizers, finalizer) {
			m.Finalizers = append(m.Finalizers, finalizer)
		}
	})
}

func (w *world) dropFinalizer(machine, finalizer string) {
	w.machines.edit(machine, func(m *resource) {
		m.Finalizers = slices.DeleteFunc(m.Finalizers, func(f string) bool { return f == finalizer })
	})
}
