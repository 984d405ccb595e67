package gardener

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// members is a deployment with its sets and their machines.
type members struct {
	deployment *MachineDeployment
	sets       []*MachineSet
	machines   []*Machine
}

// active are the sets that are meant to have machines.
func (p *members) active() []*MachineSet {
	return crd.Filter(p.sets, func(set *MachineSet) bool { return set.Spec.Replicas > 0 })
}

func (p *members) newest() *MachineSet {
	revision := func(set *MachineSet) int {
		n, _ := strconv.Atoi(set.Annotations[revisionAnnotation])
		return n
	}
	if len(p.sets) == 0 {
		return nil
	}
	return slices.MaxFunc(p.sets, func(a, b *MachineSet) int { return cmp.Compare(revision(a), revision(b)) })
}

func (p *members) rollingOut() bool {
	newest := p.newest()
	return slices.ContainsFunc(p.active(), func(set *MachineSet) bool { return set != newest })
}

func (p *members) living() []*Machine {
	return crd.Filter(p.machines, func(m *Machine) bool { return m.DeletionTimestamp == nil })
}

// resizing reports whether the deployment's size has yet to reach its sets, or their machines.
func (p *members) resizing() bool {
	var planned int32
	for _, set := range p.sets {
		planned += set.Spec.Replicas
	}
	return planned != p.deployment.Spec.Replicas || len(p.living()) != int(planned)
}

// triggered names the machines that Gardener's autoscaler has asked MCM to delete, and that it has yet to.
func (p *members) triggered() (names []string) {
	for entry := range strings.SplitSeq(p.deployment.Annotations[triggerAnnotation], ",") {
		name, _, _ := strings.Cut(strings.TrimSpace(entry), "~")
		if name != "" && slices.ContainsFunc(p.living(), func(m *Machine) bool { return m.Name == name }) {
			names = append(names, name)
		}
	}
	return names
}

// pausedByOthers reports whether spec.paused is set, and not by a removal.
func (p *members) pausedByOthers() bool {
	return p.deployment.Spec.Paused && p.deployment.Labels[pausedLabel] == ""
}
