// Package uninstall takes nodeshed off a management cluster, with all that it has put on machines, pools and nodes.
package uninstall

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/request"
)

// Records are nodeshed's own objects, in every namespace.
type Records struct {
	Removals  []v1.NodeRemoval
	Policies  []v1.PoolPolicy
	Rotations []v1.NodeRotation
}

// RunningRotations returns those that are still at work.
func (r Records) RunningRotations() []v1.NodeRotation {
	return slices.DeleteFunc(slices.Clone(r.Rotations), func(n v1.NodeRotation) bool { return n.Status.Phase.Finished() })
}

// Unfinished returns the removals that are still at work.
func (r Records) Unfinished() []v1.NodeRemoval {
	return slices.DeleteFunc(slices.Clone(r.Removals), func(n v1.NodeRemoval) bool { return n.Status.Phase.Finished() })
}

// Survey reads the records, and returns a Refusal if it is too late to stop one.
func (u *Uninstaller) Survey(ctx context.Context) (Records, error) {
	records, err := u.records(ctx)
	if i := slices.IndexFunc(records.Removals, committed); i >= 0 && err == nil {
		err = &Refusal{records.Removals[i]}
	}
	return records, err
}

func (u *Uninstaller) records(ctx context.Context) (Records, error) {
	removals, err := u.Session.Removals(ctx, "")
	policies, policyErr := u.Session.Policies(ctx, "")
	rotations, rotationErr := u.Session.Rotations(ctx, "")
	return Records{removals, policies, rotations}, errors.Join(request.UnlessMissing(err), request.UnlessMissing(policyErr), request.UnlessMissing(rotationErr))
}

// Refusal names a removal that only an operator can bring to a safe end.
type Refusal struct{ Removal v1.NodeRemoval }

func (r *Refusal) Error() string {
	return fmt.Sprintf("removal %s is past its point of no return, and needs an operator until it ends; follow it with `nodeshed status %[1]s -n %s -w`, then uninstall again",
		r.Removal.Name, r.Removal.Namespace)
}

// committed counts an open commit too: its machines may be deleted before the status says so.
// An adoption deletes nothing, and its platform carries on once our hook is off.
func committed(r v1.NodeRemoval) bool {
	return !r.Status.Phase.Finished() && r.Spec.Action != v1.ActionAdopt &&
		(slices.ContainsFunc(r.Status.Machines, func(m v1.MachineStatus) bool { return m.State == v1.StateDeleting }) ||
			slices.ContainsFunc(r.Status.Pools, func(p v1.PoolStatus) bool { return p.Commit != nil || p.Deleting }))
}
