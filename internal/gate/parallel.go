package gate

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// maxParallel holds a pool to its policy's limit, across all removals.
func maxParallel(v View, c Candidate) fleet.Wait {
	governing := policy.Governing(v.Policies, v.Cluster.Key, v.Cluster.Pool(c.Pool))
	limit, checked := policy.MaxParallel(governing, v.Removal.Spec.Allow), len(policy.Checks(governing, v.Removal.Spec.Allow)) > 0
	if limit == nil {
		return fleet.Wait{}
	}
	var ahead []string
	for _, r := range v.Running() {
		for i := range r.Status.Machines {
			m := &r.Status.Machines[i]
			if m.Pool != c.Pool || !Admitted(m) {
				continue
			}
			if holder := slotHolder(v, c, r, m); holder != "" {
				ahead = append(ahead, holder)
			} else if checked && m.State == v1.StateDeleting {
				// Its disks go with its VM, and only then can a check show what that has cost.
				ahead = append(ahead, fleet.DisplayName(m.MachineRef))
			}
		}
	}
	if len(ahead) < int(*limit) {
		return fleet.Wait{}
	}
	return fleet.Wait{For: fmt.Sprintf("waiting for %s: policy %s lets %d drain at once", text.List(ahead), governing.Name, *limit)}
}

// slotHolder names what occupies the slot of the admitted machine m, as far as the candidate is concerned. It is empty if the slot is free.
func slotHolder(v View, c Candidate, r *v1.NodeRemoval, m *v1.MachineStatus) string {
	adopted := v.Removal.Spec.Action == v1.ActionAdopt
	if m.State == v1.StateDetaching {
		// A drained machine may itself be waiting for the candidate, and then neither would go on.
		inOrder := adopted && fleet.IsControlPlaneOrEtcd(c.Roles)
		if inOrder || slices.Contains(v.AtomicBatch(v.Removal, c.MachineStatus), m.UID) {
			return ""
		}
	}
	if m.State.Reversible() {
		return fleet.DisplayName(m.MachineRef)
	}
	// The candidate may itself be the replacement that has failed to come up.
	mayBeTheCause := r.UID != v.Removal.UID && (adopted || workload.Readiness(c.NodeObject) != corev1.ConditionTrue)
	if AwaitsReplacement(r, m) && !mayBeTheCause {
		return "the replacement of " + fleet.DisplayName(m.MachineRef)
	}
	return ""
}
