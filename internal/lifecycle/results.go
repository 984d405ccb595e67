package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/check"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

// Results has what came of each Action of one reconcile, under its name. A step
// asks for an action only while its result is nil, which is why a reconcile ends.
type Results struct {
	Review             *ReviewResult
	Cordon             map[types.UID]CordonResult
	InspectDrain       *Inspection
	ListPods, GetNodes *NodeReads
	CleanUp            *CleanUpResult
	Authorize          *Authorization

	Refresh, Evict, EndSurges, Undo, Restore, HandBack, DeletePool, BeginMaintenance, Revert, DeletePolicies *Outcome

	// These are by pool.
	Prepare, Commit map[string]*Attempt
	Recheck         map[string]*RecheckResult
	Release         map[string]*Outcome
	RunChecks       map[string]*CheckResult
}

// Outcome is the result of an action that returns nothing.
type Outcome struct {
	// Machines are those that it was for, where a step needs to know.
	Machines []types.UID
	Err      error
}

// covered leaves out the targets that became due after the action. The next reconcile takes those.
func (o *Outcome) covered(targets []*target) []*target {
	return filter(targets, func(t *target) bool { return slices.Contains(o.Machines, t.UID) })
}

// ReviewResult is the result of Review. What it has read is in the Observation.
type ReviewResult struct {
	Rehearsals  verdict.Rehearsals
	Resizes     plan.Resizes
	Permissions policy.Answers
	// Rival is a removal that RivalOperator runs in the same cluster.
	Rival, RivalOperator string
	Err                  error
}

// Authorization is the result of Authorize.
type Authorization struct {
	Answers policy.Answers
	Err     error
}

// CheckResult is the result of RunChecks.
type CheckResult struct {
	// At is when the reads began.
	At      time.Time
	Failure *check.Failure
}

// CordonResult is the result of Cordon for one node.
type CordonResult struct {
	Excluded bool
	Err      error
}

// Inspection is the result of InspectDrain.
type Inspection struct {
	Targets map[types.UID]*drain.Target
	// Counted are the unaccounted disruptions that it took off their budgets.
	Counted []verdict.Pod
	// Acts is set if there is an eviction to send, or a Deployment to scale.
	Acts   bool
	Surges []verdict.Surge
	WakeAt time.Time
}

// NodeReads are Nodes as the API server has them, by machine.
type NodeReads struct {
	Nodes map[types.UID]LiveNode
	Err   error
}

// LiveNode is a Node, which is nil if there is none of that name, and the pods on it if they were asked for.
type LiveNode struct {
	Node *corev1.Node
	Pods []*corev1.Pod
}

// CleanUpResult is the result of CleanUp.
type CleanUpResult struct {
	// Attached has an entry for each machine, with the volumes that have yet to detach.
	Attached map[types.UID][]drain.Volume
	Err      error
}

func (r *CleanUpResult) includes(machine types.UID) bool {
	if r == nil {
		return false
	}
	_, included := r.Attached[machine]
	return included
}

// Attempt is the result of Prepare or Commit.
type Attempt struct {
	fleet.Progress
	// Permitted are the machines that the order permitted.
	Permitted []types.UID
	Err       error
}

// RecheckResult is the result of Recheck. The cluster and the policies are in the Observation.
type RecheckResult struct {
	Peers   []v1.NodeRemoval
	Pods    NodeReads
	Resizes plan.Resizes
	// Err is set if the management cluster could not be read.
	Err error
	// Stale is set once another action has followed it. No deletion is permitted on a stale one.
	Stale bool
}
