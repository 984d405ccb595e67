package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// AnnotationChangedBy is on a PoolPolicy, as "GENERATION USER", from a change of its spec until the operator has recorded that.
const AnnotationChangedBy = "nodeshed.io/changed-by"

// MaxAuthors is how many of its latest authors a spec keeps.
const MaxAuthors = 8

// Authors are those of a spec's latest generations, the oldest first.
//
// +kubebuilder:validation:MaxItems=8
// +listType=atomic
type Authors []Author

// Author is who wrote one generation of a spec. An admission policy denies anyone else's name.
type Author struct {
	// The user's name.
	// +kubebuilder:validation:MaxLength=1024
	User string `json:"user"`
	// The user's groups.
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:items:MaxLength=1024
	// +listType=atomic
	// +optional
	Groups []string `json:"groups,omitempty"`
	// The generation that they wrote.
	Generation int64 `json:"generation"`
}

// Trail is the part of a status that is kept for auditors.
type Trail struct {
	// The last generation of the spec that was permitted. A later edit has no effect until it has been reviewed.
	// +optional
	InForce *InForce `json:"inForce,omitempty"`
	// The edits since acceptance, a cancel among them. Past 50, the middle ones are left out.
	// +listType=atomic
	// +optional
	Edits []Edit `json:"edits,omitempty"`
	// The guards that were waived.
	// +listType=atomic
	// +optional
	Waived []Guard `json:"waived,omitempty"`
	// The messages for the operator's webhook, if it has one.
	// +listType=atomic
	// +optional
	Notices []Notice `json:"notices,omitempty"`
}

// InForce is a copy of what can be edited in a spec.
type InForce struct {
	// The generation of the spec.
	Generation int64 `json:"generation"`
	// Its settings, as JSON.
	Terms string `json:"terms"`
}

// Terms are what can be edited in a NodeRemoval or a NodeRotation.
type Terms struct {
	Drain          DrainSettings       `json:"drain,omitzero"`
	Allow          []Guard             `json:"allow,omitempty"`
	Protect        []Protection        `json:"protect,omitempty"`
	Windows        Windows             `json:"windows,omitempty"`
	MaxSurge       *intstr.IntOrString `json:"maxSurge,omitempty"`
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	ReadyTimeout   *metav1.Duration    `json:"readyTimeout,omitempty"`
	ExpireAfter    *metav1.Duration    `json:"expireAfter,omitempty"`
	Resumes        int32               `json:"resumes,omitempty"`
	Paused         bool                `json:"paused,omitempty"`
	Cancel         bool                `json:"cancel,omitempty"`
}

// Edit is a change of a running request.
type Edit struct {
	// Who made it. It is empty if it was not signed, and has several names if the operator saw several edits as one.
	// +listType=atomic
	// +optional
	By []string `json:"by,omitempty"`
	// When the operator saw it.
	Time metav1.Time `json:"time"`
	// The generation of the spec that it made.
	Generation int64 `json:"generation"`
	// What it changed, such as drain.timeout=5m0s or cancel=true.
	// +listType=atomic
	// +optional
	Changes []string `json:"changes,omitempty"`
	// Why the operator took it back, if it did.
	// +optional
	Refused string `json:"refused,omitempty"`
}

// Loss is something that a removal has forced or destroyed.
type Loss struct {
	// BudgetOverridden: the pod was deleted past its budgets. PodTakenDown: it still ran when its machine was
	// deleted. PodLost: it was evicted, and it or its local data does not come back. VolumeDestroyed: the
	// volume was only on the machine. VolumeAttached: it was still attached when the machine was deleted.
	Kind LossKind `json:"kind"`
	// The pod as namespace/name, or the volume.
	Name string `json:"name"`
	// The node that it was on.
	Node string `json:"node"`
	// The PodDisruptionBudgets that were passed over.
	// +listType=atomic
	// +optional
	Budgets []string `json:"budgets,omitempty"`
	// The volume's claim, or what the pod has lost.
	// +optional
	Detail string `json:"detail,omitempty"`
}

// LossKind says what happened to a pod or a volume.
type LossKind string

// The kinds of loss.
const (
	LossBudgetOverridden LossKind = "BudgetOverridden"
	LossPodTakenDown     LossKind = "PodTakenDown"
	LossPodLost          LossKind = "PodLost"
	LossVolumeDestroyed  LossKind = "VolumeDestroyed"
	LossVolumeAttached   LossKind = "VolumeAttached"
)

// Notice is a message for the operator's webhook.
type Notice struct {
	// It is the same each time that the message is sent.
	ID string `json:"id"`
	// Blocked, Forced or Ended.
	Event NoticeEvent `json:"event"`
	// When that happened.
	Time metav1.Time `json:"time"`
	// The first few nodes that it concerns.
	// +listType=atomic
	// +optional
	Nodes []string `json:"nodes,omitempty"`
	// A blocker's cause, a kind of loss, Waived, or the phase that it ended in.
	// +optional
	Cause string `json:"cause,omitempty"`
	// What has happened. It is dropped once it is sent.
	// +optional
	Message string `json:"message,omitempty"`
	// The way out. It is dropped once it is sent.
	// +optional
	Remedy string `json:"remedy,omitempty"`
	// Whether the receiver has answered it for good.
	// +optional
	Sent bool `json:"sent,omitempty"`
}

// NoticeEvent is what a notice tells of.
type NoticeEvent string

// The events.
const (
	NoticeBlocked NoticeEvent = "Blocked"
	NoticeForced  NoticeEvent = "Forced"
	NoticeEnded   NoticeEvent = "Ended"
)
