// Package referee holds what happened to a pool to nodeshed's five rules. It
// reads only the sandbox's ledger and what the API servers have on record.
package referee

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/record"
)

// Record is all that is on record of one pool, from one time of rest to the next.
type Record struct {
	Gardener, Karpenter bool
	// Machines and Sets are those that the pool had at first.
	Machines, Sets []string
	// SizeBefore and SizeAfter are read at the size's owner. A pool that is gone has -1.
	SizeBefore, SizeAfter int
	Ledger                []record.Entry
	// Writes are those of the audit logs that concern the pool, its nodes and its pods, and that count.
	Writes     []Write
	Removals   []v1.NodeRemoval
	Rotations  []v1.NodeRotation
	Budgets    []Budget
	Autoscaler Autoscaler
	// Unrest says why the pool has not come to rest. Leftovers are nodeshed's traces, as the objects have them in the end.
	Unrest    error
	Leftovers []string
}

// Autoscaler is what the cluster-autoscaler has asked of nodeshed's provider.
type Autoscaler struct {
	// Chosen are the machines that it has given back.
	Chosen []string
	// Granted counts the machines that it was told it would get, and InDoubt those whose call had no clear answer.
	Granted, InDoubt int
}

// OfAutoscaler reports whether the provider has created a removal.
func OfAutoscaler(removal *v1.NodeRemoval) bool {
	return removal.Labels["nodeshed.io/requested-by"] == "cluster-autoscaler"
}

// Budget is a disruption budget, with the fewest ready pods that a watch has shown.
type Budget struct {
	Name           string
	Needed, Fewest int
}

// Write is a line of an audit log.
type Write struct {
	record.Write
}

// Deed is something that a rival does to a pool, beyond deleting a machine.
type Deed string

// The deeds.
const (
	ScaleUp   Deed = "scale-up"
	ScaleDown Deed = "scale-down"
	Rollout   Deed = "rollout"
	// Mark names the machine that a scale-down is for.
	Mark Deed = "mark"
)

// Manager is the field manager under which a rival does the deed, which puts it in the audit log.
func (d Deed) Manager(pool string) string { return string(d) + "." + pool }

// Deed returns the rival's deed that the write is, if it is one.
func (w Write) Deed() Deed {
	_, query, _ := strings.Cut(w.RequestURI, "?")
	values, _ := url.ParseQuery(query)
	deed, _, _ := strings.Cut(values.Get("fieldManager"), ".")
	if w.Ours() || !slices.Contains([]Deed{ScaleUp, ScaleDown, Rollout, Mark}, Deed(deed)) {
		return ""
	}
	return Deed(deed)
}

// Counts reports whether the line is a write that succeeded, or a deletion of nodeshed's that may have.
func (w Write) Counts() bool {
	return w.inDoubt() || w.ResponseStatus.Code < http.StatusMultipleChoices && w.Changes()
}

// An API server logs a timeout when its client is killed, and may still carry the request out.
func (w Write) inDoubt() bool {
	return w.Ours() && w.Verb == "delete" && w.ResponseStatus.Code == http.StatusGatewayTimeout
}

func (w Write) deletes(resource string) bool {
	return w.Verb == "delete" && w.ObjectRef.Resource == resource
}

func (w Write) deletesMachine() bool { return w.deletes("machines") || w.deletes("nodeclaims") }

func (r *Record) deeds(deed Deed) (n int) {
	for _, w := range r.Writes {
		if w.Deed() == deed {
			n++
		}
	}
	return n
}

// rolledBy reports whether a rival had asked for a rollout by then.
func (r *Record) rolledBy(then time.Time) bool {
	return slices.ContainsFunc(r.Writes, func(w Write) bool { return w.Deed() == Rollout && !w.Time.After(then) })
}

// scaleDownTakes reports whether a rival's scale-down may take this machine.
func (r *Record) scaleDownTakes(machine string) bool {
	return r.deeds(Mark) == 0 || slices.ContainsFunc(r.Writes, func(w Write) bool { return w.Deed() == Mark && w.ObjectRef.Name == machine })
}

// DeletedBy reports whether nodeshed, or else someone other than a controller, deleted a machine.
// A deletion that is in doubt yields to a rival's.
func (r *Record) DeletedBy(ours bool, machine string) bool {
	return slices.ContainsFunc(r.Writes, func(w Write) bool {
		return w.deletesMachine() && w.ObjectRef.Name == machine && w.Ours() == ours && (!w.inDoubt() || !r.DeletedBy(false, machine))
	})
}

// overtaken reports whether a rival deleted a named machine just after nodeshed had marked it for its own deletion.
// Nothing on the machine tells the two deletions apart, so this one counts as nodeshed's.
func (r *Record) overtaken(vm record.Entry) bool {
	marked := false
	for _, w := range r.Writes {
		switch {
		case w.ObjectRef.Resource == "nodepools":
			marked = marked || w.Ours() // on Karpenter the mark is on the pool
		case !slices.Contains([]string{"machines", "nodeclaims"}, w.ObjectRef.Resource) || w.ObjectRef.Name != vm.Machine:
		case w.Verb == "delete":
			removal := r.naming(vm)
			return marked && removal != nil && removal.Status.Phase == v1.PhaseSucceeded
		case w.Ours():
			marked = true
		}
	}
	return false
}

func (r *Record) events(event string) []record.Entry {
	return slices.DeleteFunc(slices.Clone(r.Ledger), func(e record.Entry) bool { return e.Event != event })
}

// naming returns a removal that asked for a VM to go, and has not said that it stayed.
func (r *Record) naming(vm record.Entry) *v1.NodeRemoval {
	for i := range r.Removals {
		removal := &r.Removals[i]
		named := removal.Spec.Pool != nil && slices.Contains(r.Machines, vm.Machine) ||
			slices.ContainsFunc(removal.Spec.Targets, func(t v1.Target) bool { return t.Name == vm.Machine || t.Name == vm.Node })
		kept := !slices.ContainsFunc(removal.Status.Machines, func(m v1.MachineStatus) bool { return m.Name == vm.Machine && m.State != v1.StateActive })
		named = named && (!ofRotation(removal) || r.rotationTakes(vm.Machine))
		named = named && (!OfAutoscaler(removal) || slices.Contains(r.Autoscaler.Chosen, vm.Machine))
		if named && !kept && removal.Spec.Action.Deletes() {
			return removal
		}
	}
	return nil
}

// draining returns the removal that answers for a VM's pods and volumes: one that deleted it, or that adopted its deletion.
func (r *Record) draining(vm record.Entry) *v1.NodeRemoval {
	if removal := r.naming(vm); removal != nil && r.DeletedBy(true, vm.Machine) {
		return removal
	}
	for i := range r.Removals {
		if spec := r.Removals[i].Spec; spec.Action == v1.ActionAdopt && spec.Targets[0].Name == vm.Machine {
			return &r.Removals[i]
		}
	}
	return nil
}

// doomedUnnamed returns the machines that nodeshed has deleted unasked, and whose VMs have yet to go. Nothing can save them.
func (r *Record) doomedUnnamed() (doomed []record.Entry) {
	for _, w := range r.Writes {
		vm := record.Entry{Machine: w.ObjectRef.Name}
		if w.Ours() && w.deletesMachine() && !w.inDoubt() && r.naming(vm) == nil &&
			!slices.ContainsFunc(r.events("destroyed"), func(e record.Entry) bool { return e.Machine == vm.Machine }) {
			doomed = append(doomed, vm)
		}
	}
	return doomed
}
