package rotation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
)

const defaultReadyTimeout = 15 * time.Minute

// extraWait is for the new machines, and then for a platform that has made too many to delete the rest.
func (d *decider) extraWait(record *v1.RotatedPool, pool *fleet.Pool) fleet.Wait {
	if rollingOut(pool) {
		return d.rolloutWait(pool)
	}
	var first fleet.Wait
	for _, ref := range record.Extra {
		wait := d.newMachineWait(d.living(ref.UID), pool.Name)
		if wait.Cause != "" {
			return wait
		} else if !first.Waiting() {
			first = wait
		}
	}
	living := filter(d.Cluster.MachinesOf(pool.Name), func(m *fleet.Machine) bool { return !m.Deleting })
	switch {
	case first.Waiting():
		return first
	case len(record.Extra) < int(record.Surplus()):
		return d.newMachineWait(nil, pool.Name)
	case len(living) > int(pool.Desired):
		return fleet.Wait{For: "waiting for " + d.unsteady(pool)}
	}
	return fleet.Wait{}
}

// newMachineWait is for one new machine, which is nil until the pool has made it.
func (d *decider) newMachineWait(m *fleet.Machine, pool string) fleet.Wait {
	what, object := "pool "+pool+" to create a new machine", pool
	remedies := v1.Remedies{fleet.Manually("look at the platform's controller for pool " + pool)}
	if m != nil {
		lacks := cmp.Or(m.Ailment, "it is "+cmp.Or(m.Phase, "being created"))
		if node := d.Workload.NodeOf(m.MachineRef); node != nil {
			lacks = d.Workload.NotSetUp(node)
			if lacks == "" && m.Healthy {
				return fleet.Wait{}
			}
			lacks = cmp.Or(lacks, m.Ailment, "the platform does not call it ready yet")
		}
		what, object = "the new machine "+m.Name+": "+lacks, m.Name
		remedies = v1.Remedies{fleet.Manually("look at that machine, and at its provider's log"), fleet.ByReplacing("to try another, ", m.Name)}
	}
	wait := fleet.Wait{Cause: v1.CauseReplacement, Object: object, Remedies: append(remedies, d.byCancelling("to keep the old machines, "))}
	timeout := cmp.Or(d.spec.ReadyTimeout, &metav1.Duration{Duration: defaultReadyTimeout}).Duration
	switch {
	case m != nil && m.Failure != nil:
		wait.For = fmt.Sprintf("the new machine %s cannot be provisioned: %s", m.Name, text.Clip(m.Failure.Reason(), 500))
	case d.due(d.status.BatchStartedAt.Add(timeout)):
		wait.For = fmt.Sprintf("after %s, still waiting for %s", text.Duration(timeout), what)
	default:
		return fleet.Wait{For: "waiting for " + what, Patience: timeout + time.Minute}
	}
	return wait
}

// replacementsReady reports whether the machines that came after the last batch's deletions have their DaemonSets.
func (d *decider) replacementsReady() bool {
	for _, m := range d.in(v1.RotationReplaced) {
		if !m.DeletedFirst || m.Batch != d.status.Batches || d.clusterGoing() {
			continue
		}
		i := slices.IndexFunc(d.Cluster.Machines, func(made *fleet.Machine) bool { return made.Name == m.Replacement && !made.Deleting })
		switch {
		case i < 0:
		case d.Workload == nil:
			return false
		default:
			if wait := d.newMachineWait(d.Cluster.Machines[i], m.Pool); wait.Waiting() {
				d.wait(wait)
				return false
			}
		}
	}
	return true
}
