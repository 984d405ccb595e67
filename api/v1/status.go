package v1

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NodeRemovalStatus is written by the operator. Its size does not grow with the number of pods.
type NodeRemovalStatus struct {
	// Pending, Running, and at the end Succeeded, Refused, Cancelled or Failed.
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// What is happening, or how it ended.
	// +optional
	Message string `json:"message,omitempty"`
	// Whether the message is about a permission that the operator lacks.
	// +optional
	Forbidden bool `json:"forbidden,omitempty"`
	// Machines done, out of all.
	// +optional
	Progress string `json:"progress,omitempty"`
	// The generation of the spec that this status answers.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Accepted: the guards let it start. Blocked: something outside nodeshed holds
	// it up. Stopping: it is being undone. Exact: its pools lost no other machine.
	// SizeKept: nobody has raised their sizes again. Forced: it ended past a guard, a budget or an attached volume.
	// Finished: it has ended, in any way. Succeeded: it has ended well.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// What the operator foresaw when it accepted or refused the request.
	// +optional
	Plan *Plan `json:"plan,omitempty"`
	// Each machine's progress.
	// +listType=atomic
	// +optional
	Machines []MachineStatus `json:"machines,omitempty"`
	// The operator's bookkeeping for each pool, from which it resumes after a crash.
	// +listType=atomic
	// +optional
	Pools []PoolStatus `json:"pools,omitempty"`
	// The etcd and control-plane machines that were healthy on acceptance and are
	// to stay. They must be healthy again between one deletion and the next.
	// +listType=atomic
	// +optional
	HealthyPeers []types.UID `json:"healthyPeers,omitempty"`
	// The pods that it has evicted or deleted, which a cancel does not bring back.
	// +optional
	Evicted EvictedPods `json:"evicted,omitzero"`
	// When it ended.
	// +optional
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`
	// The first 50 of each kind of thing that it has forced or destroyed. Each is listed just before that happens.
	// +listType=atomic
	// +optional
	Losses []Loss `json:"losses,omitempty"`
	// Whether there were more.
	// +optional
	MoreLosses bool `json:"moreLosses,omitempty"`

	Trail `json:",inline"`
}

// EvictedPods counts the pods that a removal has made leave. A crash of the operator can lose the last few.
type EvictedPods struct {
	// How many they are.
	// +optional
	Count int32 `json:"count,omitempty"`
	// The first few, as namespace/name.
	// +listType=atomic
	// +optional
	Pods []string `json:"pods,omitempty"`
}

// Phase is where a removal stands as a whole.
type Phase string

// The phases.
const (
	PhasePending   Phase = "Pending"
	PhaseRunning   Phase = "Running"
	PhaseSucceeded Phase = "Succeeded"
	PhaseRefused   Phase = "Refused"
	PhaseCancelled Phase = "Cancelled"
	PhaseFailed    Phase = "Failed"
)

// Finished reports whether the phase is a last one.
func (p Phase) Finished() bool { return p != "" && p != PhasePending && p != PhaseRunning }

// The types of a removal's conditions.
const (
	ConditionAccepted  = "Accepted"
	ConditionBlocked   = "Blocked"
	ConditionStopping  = "Stopping"
	ConditionExact     = "Exact"
	ConditionSizeKept  = "SizeKept"
	ConditionForced    = "Forced"
	ConditionFinished  = "Finished"
	ConditionSucceeded = "Succeeded"
)

// State is where one machine stands.
type State string

// The states, in order. A drain on its own ends at Drained, and a machine
// whose removal was undone is Active again.
const (
	StateActive    State = "Active"
	StateRemoving  State = "Removing"
	StateCordoned  State = "Cordoned"
	StateDraining  State = "Draining"
	StateDetaching State = "Detaching"
	StateDeleting  State = "Deleting"
	StateDeleted   State = "Deleted"
	StateDrained   State = "Drained"
)

// Reversible reports whether work on the machine has begun and can still be undone.
func (s State) Reversible() bool {
	return slices.Contains([]State{StateRemoving, StateCordoned, StateDraining, StateDetaching}, s)
}

// InFlight reports whether the removal still has work to do on the machine.
func (s State) InFlight() bool { return s.Reversible() || s == StateDeleting }

// MachineStatus is one machine's progress.
type MachineStatus struct {
	MachineRef `json:",inline"`
	// Removing, Cordoned, Draining, Detaching, Deleting (the point of no return),
	// then Deleted. Drained ends a drain on its own, and Active an undone removal.
	State State `json:"state"`
	// Every state so far, with its time.
	// +listType=atomic
	// +optional
	History []Transition `json:"history,omitempty"`
	// Whether its turn has come, under the windows, the checks, the limits and the order of control-plane machines.
	// +optional
	Admitted bool `json:"admitted,omitempty"`
	// What it is waiting for, when that is routine.
	// +optional
	Message string `json:"message,omitempty"`
	// Pods that have yet to leave the node.
	// +optional
	PodsLeft int32 `json:"podsLeft"`
	// Pods that had to leave the node in all.
	// +optional
	PodsTotal int32 `json:"podsTotal"`
	// What holds it up. Only the first few are listed.
	// +listType=atomic
	// +optional
	Blockers []Blocker `json:"blockers,omitempty"`
	// The machine that took its place, for the action Replace.
	// +optional
	Replacement string `json:"replacement,omitempty"`
	// Whether it had joined, and its Node was gone before it could be drained.
	// +optional
	NodeMissing bool `json:"nodeMissing,omitempty"`
	// Whether its node was cordoned before this removal, so that a cancel leaves it so.
	// +optional
	WasCordoned bool `json:"wasCordoned,omitempty"`
	// When its drain or its wait for volumes times out, while that is ahead.
	// +optional
	Deadline *Deadline `json:"deadline,omitempty"`
}

// Deadline is the end of a timeout.
type Deadline struct {
	// When it ends.
	Time metav1.Time `json:"time"`
	// What follows: cancel, delete-pods or proceed.
	Then string `json:"then"`
}

// Since returns when the machine last entered a state, or the zero time.
func (m *MachineStatus) Since(state State) time.Time {
	for _, t := range slices.Backward(m.History) {
		if t.State == state {
			return t.Time.Time
		}
	}
	return time.Time{}
}

// MachineRef identifies a machine.
type MachineRef struct {
	// The machine's name.
	Name string `json:"name"`
	// The machine's UID. No other machine is ever deleted in its place.
	UID types.UID `json:"uid"`
	// Its pool.
	// +optional
	Pool string `json:"pool,omitempty"`
	// Its node, once it has joined.
	// +optional
	Node string `json:"node,omitempty"`
	// Its provider ID, which ties the node to the machine.
	// +optional
	ProviderID string `json:"providerID,omitempty"`
}

// Transition is one change of a machine's state.
type Transition struct {
	// The state entered.
	State State `json:"state"`
	// When. Timeouts count from these times.
	Time metav1.MicroTime `json:"time"`
}

// Blocker is something outside nodeshed that a machine waits for.
type Blocker struct {
	// The kind of thing, such as Budget, Finalizer or Volume.
	Cause Cause `json:"cause"`
	// The budget, finalizer, volume or hook, by name.
	// +optional
	Object string `json:"object,omitempty"`
	// The first few pods that it holds, as namespace/name.
	// +listType=atomic
	// +optional
	Pods []string `json:"pods,omitempty"`
	// What is wrong.
	Message string `json:"message"`
	// Whether the message is about a permission that the operator lacks.
	// +optional
	Forbidden bool `json:"forbidden,omitempty"`
	// What gets past it.
	// +optional
	Remedy string `json:"remedy,omitempty"`
	// The same as data, the safest first. An older operator, or a record near the size limit, leaves it out.
	// +optional
	Remedies Remedies `json:"remedies,omitempty"`
	// When it was first seen.
	Since metav1.Time `json:"since"`
}

// Cause is a kind of blocker.
type Cause string

// The causes.
const (
	CauseBudget          Cause = "Budget"
	CauseEvictionRefused Cause = "EvictionRefused"
	CauseFinalizer       Cause = "Finalizer"
	CausePodStuck        Cause = "PodStuck"
	CausePodRunning      Cause = "PodRunning"
	CauseVolume          Cause = "Volume"
	CauseUnreachable     Cause = "Unreachable"
	CausePool            Cause = "Pool"
	CauseHook            Cause = "Hook"
	CauseControlPlane    Cause = "ControlPlane"
	CauseError           Cause = "Error"
	CausePodStopping     Cause = "PodStopping"
	CauseOperator        Cause = "Operator"
	CauseDowntime        Cause = "Downtime"
	CauseReplacement     Cause = "Replacement"
	CauseStalled         Cause = "Stalled"
	CauseCheck           Cause = "Check"
	CauseWindow          Cause = "Window"
	CauseUnavailable     Cause = "Unavailable"
	CauseRemoval         Cause = "Removal"
	CauseUnforeseen      Cause = "Unforeseen"
	CauseNodeBudget      Cause = "NodeBudget"
)

// PoolStatus is the bookkeeping for one pool.
type PoolStatus struct {
	// The pool's name.
	Name string `json:"name"`
	// The platform's object behind the pool.
	Object ObjectRef `json:"object"`
	// The deletion under way, if any.
	// +optional
	Commit *Commit `json:"commit,omitempty"`
	// How much this removal has taken off the pool's size so far.
	// +optional
	Subtracted int32 `json:"subtracted,omitempty"`
	// The pool's size before the first deletion.
	// +optional
	SizeBefore int32 `json:"sizeBefore,omitempty"`
	// The pool's other machines before the first deletion, by the start of their
	// UIDs. They are checked at the end, and then dropped.
	// +optional
	Siblings map[string]string `json:"siblings,omitempty"`
	// Whether the pool itself is being deleted, for the action DeletePool.
	// +optional
	Deleting bool `json:"deleting,omitempty"`
}

// ObjectRef names a platform's object in the removal's namespace.
type ObjectRef struct {
	// Its kind.
	Kind string `json:"kind"`
	// Its name.
	Name string `json:"name"`
	// Its UID.
	// +optional
	UID types.UID `json:"uid,omitempty"`
}

// Commit is a batch of one pool's machines that are deleted together. It is
// recorded before the first write to the pool, and dropped after the last.
type Commit struct {
	// The machines' UIDs.
	// +listType=atomic
	Machines []types.UID `json:"machines"`
	// Whether the deletions and the new size are final, so that only the clean-up is left.
	// +optional
	Settled bool `json:"settled,omitempty"`
	// Whether it waits for the pool, so that other removals can still join it.
	// +optional
	Gathering bool `json:"gathering,omitempty"`
	// The machines of the removals that have joined it.
	// +listType=atomic
	// +optional
	Guests []Guest `json:"guests,omitempty"`
	// Why the size was not lowered for every guest that was deleted, if it was not.
	// +optional
	Shortfall string `json:"shortfall,omitempty"`
	// The UID of the removal whose commit this one has joined.
	// +optional
	Host types.UID `json:"host,omitempty"`
	// Whether it has asked that host to keep its machines.
	// +optional
	Leaving bool `json:"leaving,omitempty"`
}

// Guest is another removal's machine in a commit.
type Guest struct {
	MachineRef `json:",inline"`
	// The UID of the removal that names it.
	Removal types.UID `json:"removal"`
	// Whether it is past its point of no return.
	// +optional
	Deleted bool `json:"deleted,omitempty"`
	// Whether the pool's size was lowered for it. This is set once the commit is settled.
	// +optional
	Subtracted bool `json:"subtracted,omitempty"`
}
