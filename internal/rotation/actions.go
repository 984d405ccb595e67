package rotation

import (
	"fmt"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
)

// Action is one piece of I/O for the controller. Each is safe to repeat after a crash.
type Action interface {
	// Key is the same for the same work, which a reconcile does once. That is why a reconcile ends.
	Key() string
}

// Result is what came of an Action.
type Result struct {
	// Grown is Grow's.
	Grown int32
	// Answers are Authorize's.
	Answers policy.Answers
	Err     error
}

type (
	// Continue only has the status saved.
	Continue struct{}
	// Refresh reads the cluster, the policies and the removals past the caches.
	Refresh struct{ After string }
	// Review takes the cluster's lock until the status is saved, and reads all that the guards need.
	Review struct{ Machines []*fleet.Machine }
	// Authorize asks the API server whether the authors of an edit have the permissions that it needs.
	Authorize struct {
		Signers     audit.Signers
		Permissions []policy.Permission
	}
	// Revert takes a refused edit out of the spec.
	Revert struct{ Terms v1.Terms }
	// Grow is fleet.Grower's.
	Grow struct{ fleet.Growth }
	// ReleaseGrowth is fleet.Grower's.
	ReleaseGrowth struct{ fleet.Growth }
	// MarkNodes puts marks on nodes.
	MarkNodes struct{ Marks []NodeMark }
	// UnmarkNodes takes them off. It puts each on first, so that the write of an operator that stalled can no longer land.
	UnmarkNodes struct{ Marks []NodeMark }
	// CreateRemoval creates a removal, unless there is one of that name.
	CreateRemoval struct{ Removal *v1.NodeRemoval }
	// UpdateRemoval changes the spec or the finalizers of a removal.
	UpdateRemoval struct{ From, To *v1.NodeRemoval }
)

// NodeMark is a mark, and the node that it is for.
type NodeMark struct {
	Node string
	Mark drain.Mark
}

// Key implements Action.
func (Continue) Key() string { return "Continue" }

// Key implements Action.
func (a Refresh) Key() string { return "Refresh " + a.After }

// Key implements Action.
func (Review) Key() string { return "Review" }

// Key implements Action.
func (a Grow) Key() string { return fmt.Sprint("Grow ", a.Pool.Name, a.Total, a.Abandon) }

// Key implements Action.
func (a ReleaseGrowth) Key() string { return "ReleaseGrowth " + a.Pool.Name }

// Key implements Action.
func (a MarkNodes) Key() string { return fmt.Sprint("MarkNodes ", a.Marks) }

// Key implements Action.
func (a UnmarkNodes) Key() string { return fmt.Sprint("UnmarkNodes ", a.Marks) }

// Key implements Action.
func (a CreateRemoval) Key() string { return "CreateRemoval " + a.Removal.Name }

// Key implements Action.
func (a UpdateRemoval) Key() string { return fmt.Sprint("UpdateRemoval ", a.To.Name, a.To.Finalizers) }

// Key implements Action.
func (Authorize) Key() string { return "Authorize" }

// Key implements Action.
func (Revert) Key() string { return "Revert" }
