package fleet

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// Wait says why something cannot go on yet. With a Cause it is a blocker; without, routine.
type Wait struct {
	For      string
	Cause    v1.Cause
	Object   string
	Remedies v1.Remedies
	// Forbidden is set if For quotes an error for which LacksPermission holds.
	Forbidden bool
	// Patience is how long a routine wait may last before it is a blocker. Zero means the default.
	Patience time.Duration
	// Until is when it ends by itself, if that is known.
	Until time.Time
	// Partial is set if only a read past the cache tells the whole reason.
	Partial bool
}

// ControllerPatience is the Patience of a wait for a controller to notice a write.
const ControllerPatience = 2 * time.Minute

// Waiting reports whether there is anything to wait for.
func (w Wait) Waiting() bool { return w.For != "" }

// Blocker returns the wait as a status shows it. The caller sets Since.
func (w Wait) Blocker() v1.Blocker {
	return v1.Blocker{Cause: w.Cause, Object: w.Object, Message: w.For, Forbidden: w.Forbidden}.WithRemedies(w.Remedies...)
}

// Manually is a remedy that a person carries out outside nodeshed.
func Manually(text string) v1.Remedy { return v1.Remedy{Kind: v1.RemedyManual, Text: text} }

// ByWaiting is a remedy that needs no action.
func ByWaiting(text string) v1.Remedy { return v1.Remedy{Kind: v1.RemedyWait, Text: text} }

// ByReplacing is the remedy of replacing a machine. purpose is empty, or leads up to the command: "to try a new one, ".
func ByReplacing(purpose, machine string) v1.Remedy {
	return v1.Remedy{Kind: v1.RemedyReplace, Object: machine, Text: purpose + "nodeshed replace " + machine}
}

// LacksPermission reports whether the API server itself forbade a request.
// A webhook's denial can have the same reason, but carries no details.
func LacksPermission(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Reason == metav1.StatusReasonForbidden && status.ErrStatus.Details != nil
}
