package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NodeRotationStatus is written by the operator.
type NodeRotationStatus struct {
	// Pending, Running, and at the end Succeeded, Refused, Cancelled or Failed.
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// What is happening, or how it ended.
	// +optional
	Message string `json:"message,omitempty"`
	// Since when it has been waiting for that.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`
	// Machines done, out of all.
	// +optional
	Progress string `json:"progress,omitempty"`
	// The generation of the spec that this status answers.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Accepted, Blocked, Stopping, Finished and Succeeded, as on a NodeRemoval.
	// Paused: it is paused, and its last batch has ended.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// What the operator foresaw when it accepted or refused the request.
	// +optional
	Plan *Plan `json:"plan,omitempty"`
	// What holds it up, those of its removals included.
	// +listType=atomic
	// +optional
	Blockers []Blocker `json:"blockers,omitempty"`
	// When the next window opens, while it waits for one.
	// +optional
	NextWindow *metav1.Time `json:"nextWindow,omitempty"`
	// The machines that it has pinned.
	// +listType=atomic
	// +optional
	Machines []RotatedMachine `json:"machines,omitempty"`
	// The operator's bookkeeping for each pool, in the order in which they are rotated.
	// +listType=atomic
	// +optional
	Pools []RotatedPool `json:"pools,omitempty"`
	// How many batches it has started.
	// +optional
	Batches int32 `json:"batches,omitempty"`
	// When the last of them started.
	// +optional
	BatchStartedAt *metav1.Time `json:"batchStartedAt,omitempty"`
	// How many NodeRemovals it has named, which gives the next its number.
	// +optional
	RemovalCount int32 `json:"removalCount,omitempty"`
	// The NodeRemovals of the batch that is under way. Each is listed before it is created.
	// +listType=atomic
	// +optional
	Removals []BatchRemoval `json:"removals,omitempty"`
	// The failure at which it has stopped, until its spec changes.
	// +optional
	Halt *Halt `json:"halt,omitempty"`
	// The downtime and losses that its plan showed, or that a resume has accepted since, each as a short hash.
	// +listType=atomic
	// +optional
	Foreseen []string `json:"foreseen,omitempty"`
	// When it ended.
	// +optional
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`

	Trail `json:",inline"`
}

// ConditionPaused is a rotation's.
const ConditionPaused = "Paused"

// RotationState is where one machine of a rotation stands.
type RotationState string

// The states of a rotation's machines.
const (
	// RotationQueued is in service until its batch.
	RotationQueued RotationState = "Queued"
	// RotationWaiting is in the batch, and in service until the new machines are ready.
	RotationWaiting RotationState = "Waiting"
	// RotationRemoving is in a NodeRemoval.
	RotationRemoving RotationState = "Removing"
	// RotationReplaced is gone, and a new machine stands in its place.
	RotationReplaced RotationState = "Replaced"
	// RotationGone was deleted by someone else.
	RotationGone RotationState = "Gone"
	// RotationKept outlived the rotation.
	RotationKept RotationState = "Kept"
)

// Done reports whether the machine no longer needs replacing.
func (s RotationState) Done() bool { return s == RotationReplaced || s == RotationGone }

// RotatedMachine is one machine's progress.
type RotatedMachine struct {
	MachineRef `json:",inline"`
	// Queued, Waiting (for the batch's new machines), Removing, then Replaced.
	// Gone means that someone else deleted it, and Kept that the rotation ended before it went.
	State RotationState `json:"state"`
	// The number of its batch, once that has started.
	// +optional
	Batch int32 `json:"batch,omitempty"`
	// Whether it is deleted before its replacement is made.
	// +optional
	DeletedFirst bool `json:"deletedFirst,omitempty"`
	// The NodeRemoval that takes it, or last tried to.
	// +optional
	Removal string `json:"removal,omitempty"`
	// What that removal is doing with it.
	// +optional
	Message string `json:"message,omitempty"`
	// The machine that took its place.
	// +optional
	Replacement string `json:"replacement,omitempty"`
}

// RotatedPool is the bookkeeping for one pool.
type RotatedPool struct {
	// The pool's name.
	Name string `json:"name"`
	// The platform's object behind the pool.
	Object ObjectRef `json:"object"`
	// The pool's size without the machines that the rotation has added. It is taken when a batch starts, and again when others' changes have settled.
	// +optional
	Size int32 `json:"size,omitempty"`
	// How much the rotation wants to have added to the pool's size, in all. It is recorded before the size is written.
	// +optional
	Growth int32 `json:"growth,omitempty"`
	// How much of that is known to be written.
	// +optional
	Grown int32 `json:"grown,omitempty"`
	// How much has come off the size again.
	// +optional
	Subtracted int32 `json:"subtracted,omitempty"`
	// The machines that the pool had before it last grew, by the start of their UIDs.
	// +listType=atomic
	// +optional
	Before []string `json:"before,omitempty"`
	// The machines that the growth has brought, and that no old one has made way for yet.
	// +listType=atomic
	// +optional
	Extra []MachineRef `json:"extra,omitempty"`
}

// Surplus is how far the rotation has the pool above its size.
func (p *RotatedPool) Surplus() int32 { return p.Grown - p.Subtracted }

// BatchRemoval is a NodeRemoval of a rotation's.
type BatchRemoval struct {
	// Its name.
	Name string `json:"name"`
	// The pool of its machines.
	Pool string `json:"pool"`
	// Remove, or Replace for machines that are deleted first.
	Action Action `json:"action"`
	// Its machines.
	// +listType=atomic
	Targets []Target `json:"targets"`
	// Whether those are machines that the rotation added and no longer needs.
	// +optional
	TakesBack bool `json:"takesBack,omitempty"`
	// Its UID, once it is known to exist.
	// +optional
	UID types.UID `json:"uid,omitempty"`
	// Whether it has ended, and the rotation has recorded how.
	// +optional
	Recorded bool `json:"recorded,omitempty"`
}

// Halt is why a rotation has stopped.
type Halt struct {
	// The generation of the spec at which it stopped.
	Generation int64 `json:"generation"`
	// What spec.resumes was then.
	// +optional
	Resumes int32 `json:"resumes,omitempty"`
	// What is wrong.
	Blocker Blocker `json:"blocker"`
	// The downtime and losses that a resume accepts, each as a short hash.
	// +listType=atomic
	// +optional
	Unforeseen []string `json:"unforeseen,omitempty"`
}

// PlannedRotation is the part of a plan that only a rotation has.
type PlannedRotation struct {
	// The pools, in order, each with its pace.
	// +listType=atomic
	// +optional
	Pools []PlannedPace `json:"pools,omitempty"`
}

// PlannedPace is how one pool is rotated.
type PlannedPace struct {
	// The pool's name.
	Name string `json:"name"`
	// The most machines that it has above its size.
	// +optional
	Extra int32 `json:"extra"`
	// How many of its machines may be down.
	// +optional
	MaxUnavailable int32 `json:"maxUnavailable"`
	// When its machines may start, as --window takes them.
	// +listType=atomic
	// +optional
	Windows []string `json:"windows,omitempty"`
	// When the next of those opens, if none is open.
	// +optional
	NextWindow *metav1.Time `json:"nextWindow,omitempty"`
}
