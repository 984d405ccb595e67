package request

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/standalone"
)

// Processes are the drains that commands run by themselves, as the Nodes tell of them.
type Processes struct {
	// Running has a made-up record for each that is alive, so that plans and guards take it for any other removal.
	Running []v1.NodeRemoval
	Dead    sets.Set[types.UID]
}

// Processes finds those of a cluster that can be read. After a kill, telling takes some seconds.
func (s *Session) Processes(ctx context.Context, c *fleet.Cluster) (Processes, error) {
	w := s.workloadOf(ctx, c)
	if w.err != nil {
		return Processes{}, nil
	}
	running, err := drain.RunningProcesses(ctx, w.api, w.snapshot)
	if err != nil {
		return Processes{}, err
	}
	found, records := Processes{Dead: sets.New[types.UID]()}, map[types.UID]*v1.NodeRemoval{}
	for _, h := range drain.Heartbeats(w.snapshot) {
		if found.Dead.Insert(h.Process); running.Has(h.Process) {
			records[h.Process] = &v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, UID: h.Process},
				Spec: v1.NodeRemovalSpec{Cluster: c.Name, Action: v1.ActionDrain}, Status: v1.NodeRemovalStatus{Phase: v1.PhaseRunning}}
		}
	}
	for _, m := range c.Machines {
		node := w.snapshot.NodeOf(m.MachineRef)
		if node == nil {
			continue
		}
		if by, _ := drain.CordonedBy(node); records[by.UID] != nil {
			r := records[by.UID]
			r.Name, r.Status.Machines = by.Name, append(r.Status.Machines, v1.MachineStatus{MachineRef: m.MachineRef, State: v1.StateDraining})
		} else if fleet.InProcess(by.UID) {
			found.Dead.Insert(by.UID)
		}
	}
	for _, uid := range sets.List(running) {
		found.Running = append(found.Running, *records[uid])
		found.Dead.Delete(uid)
	}
	return found, nil
}

// RunsHere reports whether the draft is a drain that the caller has to run itself, since no operator can be asked.
func (d *Draft) RunsHere() bool {
	return d.input != nil && !d.installed && d.input.Cluster.Access.Local && d.Plan.Action == v1.ActionDrain
}

// Standalone returns the drain of a draft for which RunsHere holds. The caller sets how it is shown and undone.
func (s *Session) Standalone(ctx context.Context, c *Confirmed) (standalone.Drain, error) {
	in := c.draft.input
	d := standalone.Drain{Removal: c.draft.Removal.DeepCopy(), Fleet: s.Fleet, Configure: s.WorkloadConfig,
		Cluster: in.Cluster, Workload: in.Workload, API: s.workloadOf(ctx, in.Cluster).api, Dead: in.dead}
	d.Removal.Spec.RequestedBy = s.whoAmI(ctx)
	for _, m := range in.Targets {
		node := in.Workload.NodeOf(m.MachineRef)
		if node == nil {
			return d, fmt.Errorf("machine %s has no node to drain", m.Name)
		}
		d.Nodes = append(d.Nodes, node.Name)
	}
	return d, nil
}
