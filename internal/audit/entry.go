package audit

import (
	"cmp"
	"slices"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// Entry is a record of any kind, as the history and the log show it. Its JSON keys are a contract.
type Entry struct {
	Kind        string     `json:"kind"`
	Namespace   string     `json:"namespace"`
	Name        string     `json:"name"`
	Cluster     string     `json:"cluster,omitempty"`
	Action      string     `json:"action"`
	Pools       []string   `json:"pools,omitempty"`
	Nodes       []string   `json:"nodes,omitempty"`
	Machines    []string   `json:"machines,omitempty"`
	RequestedBy string     `json:"requestedBy,omitempty"`
	Reason      string     `json:"reason,omitempty"`
	Rotation    string     `json:"rotation,omitempty"`
	Created     time.Time  `json:"created"`
	Finished    time.Time  `json:"finished,omitzero"`
	Outcome     v1.Phase   `json:"outcome"`
	Message     string     `json:"message,omitempty"`
	Forced      bool       `json:"forced"`
	Edits       []v1.Edit  `json:"edits,omitempty"`
	Waived      []v1.Guard `json:"waived,omitempty"`
	Losses      []v1.Loss  `json:"losses,omitempty"`
	MoreLosses  bool       `json:"moreLosses,omitempty"`
}

// The kinds of an entry.
const (
	KindRemoval  = "NodeRemoval"
	KindRotation = "NodeRotation"
	KindChange   = "ClusterChange"
)

func entryOf(kind string, meta *metav1.ObjectMeta, phase v1.Phase, finished *metav1.Time) Entry {
	e := Entry{Kind: kind, Namespace: meta.Namespace, Name: meta.Name, Created: meta.CreationTimestamp.UTC(), Outcome: cmp.Or(phase, v1.PhasePending)}
	if finished != nil {
		e.Finished = finished.UTC().Truncate(time.Second)
	}
	return e
}

// addMachines goes by the plan, which a refused request has too, and else by the names that were asked for.
func (e *Entry) addMachines(p *v1.Plan, targets []v1.Target) {
	if p != nil {
		for _, m := range p.Machines {
			e.Nodes, e.Machines = append(e.Nodes, fleet.DisplayName(m.MachineRef)), append(e.Machines, m.Name)
		}
		for _, pool := range p.Pools {
			e.Pools = append(e.Pools, pool.Name)
		}
	}
	for i := 0; i < len(targets) && len(e.Machines) == 0; i++ {
		e.Nodes = append(e.Nodes, targets[i].Name)
	}
}

// OfRemoval returns a removal's entry.
func OfRemoval(r *v1.NodeRemoval) Entry {
	e, s := entryOf(KindRemoval, &r.ObjectMeta, r.Status.Phase, r.Status.FinishedAt), &r.Status
	e.Cluster, e.Action, e.RequestedBy, e.Reason, e.Rotation = r.Spec.Cluster, string(r.Spec.Action), r.Spec.RequestedBy, r.Spec.Reason, r.Annotations[v1.AnnotationRotation]
	e.Message, e.Edits, e.Waived, e.Losses, e.MoreLosses = s.Message, s.Edits, s.Waived, Happened(s), s.MoreLosses
	if e.addMachines(s.Plan, r.Spec.Targets); r.Spec.Pool != nil {
		e.Pools = []string{r.Spec.Pool.Name}
	}
	// An older operator kept waivers only in the plan.
	if s.InForce == nil && s.Plan != nil && len(s.Machines) > 0 {
		e.Waived = s.Plan.Waived
	}
	// A rotation waives some guards by itself. Its own record has those that a person waived.
	e.Forced = (len(e.Waived) > 0 && e.Rotation == "") || slices.ContainsFunc(e.Losses, Forces)
	return e
}

// OfRotation returns a rotation's entry. What it has lost is in the entries of its removals.
func OfRotation(r *v1.NodeRotation) Entry {
	e, s := entryOf(KindRotation, &r.ObjectMeta, r.Status.Phase, r.Status.FinishedAt), &r.Status
	e.Cluster, e.Action, e.RequestedBy, e.Reason = r.Spec.Cluster, "Rotate", r.Spec.RequestedBy, r.Spec.Reason
	e.Message, e.Edits, e.Waived, e.Forced = s.Message, s.Edits, s.Waived, len(s.Waived) > 0
	if e.addMachines(s.Plan, r.Spec.Targets); len(e.Pools) == 0 {
		e.Pools = r.Spec.Pools
	}
	return e
}

// OfChange returns a change's entry. One that its client has made is complete without an operator.
func OfChange(c *v1.ClusterChange) Entry {
	e := entryOf(KindChange, &c.ObjectMeta, c.Status.Phase, c.Status.FinishedAt)
	e.Cluster, e.Action, e.RequestedBy, e.Reason, e.Pools = c.Spec.Cluster, string(c.Spec.Action), c.Spec.RequestedBy, c.Spec.Reason, c.Spec.Pools
	e.Message = c.Status.Message
	if c.Spec.Done != "" {
		e.Outcome, e.Message, e.Finished = v1.PhaseSucceeded, c.Spec.Done, e.Created
	}
	e.addMachines(nil, c.Spec.Targets)
	return e
}

// Log writes the one line of an ending.
func (e Entry) Log(logger logr.Logger) { logger.Info("Ended", "record", e) }
