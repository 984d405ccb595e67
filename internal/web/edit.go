package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/text"
)

// edit is a change to a running removal that can get it past a blocker.
type edit struct {
	key, label, title, lead string
	danger                  bool
	// remedies are the kinds that it carries out.
	remedies []v1.RemedyKind
	// causes are the blockers that it gets past even where no remedy suggests it.
	causes []v1.Cause
	// restriction is the one that forbids it outright.
	restriction v1.Restriction
}

// helps reports whether the edit gets a button under a blocker.
func (e edit) helps(b v1.Blocker) bool {
	switch {
	case e.key == editCancel, slices.Contains(e.causes, b.Cause):
		return true
	case e.key == editSurge && len(b.Remedies) == 0:
		// Without kinds, as an older operator writes, a surge may help. One that does not is declined.
		return b.Cause == v1.CauseBudget || b.Cause == v1.CauseDowntime
	}
	return slices.ContainsFunc(b.Remedies, func(r v1.Remedy) bool { return slices.Contains(e.remedies, r.Kind) })
}

const (
	editSurge         = "surge"
	editTimeout       = "timeout"
	editVolumeTimeout = "volume-timeout"
	editGrace         = "grace-period"
	editDeletePods    = "delete-pods"
	editSkipChecks    = "skip-checks"
	editCancel        = "cancel"
)

var edits = []edit{
	{
		key: editSurge, label: "Surge", title: "Add a replica first",
		lead:     "Where a Deployment would go down, or its budget can never allow an eviction, nodeshed adds a replica, waits until it is ready, evicts, and restores the count.",
		remedies: []v1.RemedyKind{v1.RemedySurge},
	},
	{
		key: editGrace, label: "Shorten the grace period", title: "Shorten the grace period", danger: true,
		lead:     "Every pod of this removal gets this long to stop, counted from its eviction, and is then killed.",
		remedies: []v1.RemedyKind{v1.RemedyGracePeriod},
		causes:   []v1.Cause{v1.CausePodStopping},
	},
	{
		key: editTimeout, label: "Set a timeout", title: "Set a timeout for the drain",
		lead:     "It counts from the start of each machine's drain, so one that has passed takes effect at once.",
		remedies: []v1.RemedyKind{v1.RemedyDeletePods, v1.RemedyProceed},
		causes:   []v1.Cause{v1.CauseBudget, v1.CauseEvictionRefused, v1.CauseFinalizer, v1.CausePodStuck, v1.CausePodRunning, v1.CausePodStopping, v1.CauseOperator, v1.CauseDowntime},
	},
	{
		key: editVolumeTimeout, label: "Set a volume timeout", title: "Stop waiting for volumes", danger: true,
		lead:     "After this time the machine is deleted with its volumes attached, which can corrupt them.",
		remedies: []v1.RemedyKind{v1.RemedyVolumeTimeout},
		causes:   []v1.Cause{v1.CauseVolume},
	},
	{
		key: editDeletePods, label: "Delete the pods", title: "Delete the pods, past their budgets", danger: true, restriction: v1.RestrictOverrideBudgets,
		lead:     "Every pod that is left on this removal's machines is deleted, whatever its disruption budget says. Its workload may go down.",
		remedies: []v1.RemedyKind{v1.RemedyDisableEviction},
		causes:   []v1.Cause{v1.CauseBudget, v1.CauseEvictionRefused, v1.CauseOperator, v1.CauseDowntime},
	},
	{
		key: editSkipChecks, label: "Skip the checks", title: "Start without the pool's checks", danger: true, restriction: v1.RestrictWaiveGuards,
		lead:     "Every machine of this removal starts whether or not its pool's checks hold. Storage that is still rebuilding can lose its last replica.",
		remedies: []v1.RemedyKind{v1.RemedySkipChecks},
	},
	{
		key: editCancel, label: "Cancel removal", title: "Cancel this removal",
		lead:     "Every machine that is not yet being deleted is given back. Pods that have moved stay where they are.",
		remedies: []v1.RemedyKind{v1.RemedyCancel},
	},
}

func (m *removalModel) action(e edit) action {
	a := action{label: e.label, url: m.url + "/ask", fields: url.Values{"action": {e.key}, "uid": {string(m.UID)}}.Encode(), why: m.off}
	if err := request.CheckCancel(m.NodeRemoval); e.key == editCancel && a.why == "" && err != nil {
		a.why = err.Error()
	}
	if e.key != editCancel {
		a.why = cmp.Or(a.why, m.forbidden[v1.RestrictControlPlane], m.forbidden[e.restriction])
	}
	return a
}

// whyOff returns the reasons for which buttons under a blocker are off.
func (m *removalModel) whyOff(b v1.Blocker) (reasons []string) {
	for _, a := range m.actionsFor(b) {
		if a.why != "" && !slices.Contains(reasons, a.why) {
			reasons = append(reasons, a.why)
		}
	}
	return reasons
}

func (m *removalModel) cancel() action { return m.action(edits[len(edits)-1]) }

func (m *removalModel) actionsFor(b v1.Blocker) (actions []action) {
	for _, e := range edits {
		if e.helps(b) {
			actions = append(actions, m.action(e))
		}
	}
	return actions
}

type editModel struct {
	*removalModel
	*form
	edit
}

// outcomeFor says what the dialog, as it is filled in, means for one machine.
func (m *editModel) outcomeFor(machine *v1.MachineStatus) string {
	given := (&form{Values: m.Values}).drain()
	switch {
	case !machine.State.Reversible():
	case m.key == editCancel && machine.WasCordoned:
		return "it stays cordoned, as it was before this removal"
	case m.key == editCancel:
		return "it is uncordoned"
	case m.key == editTimeout && given.Timeout != nil:
		return request.Deadline(machine, policy.Settings{Timeout: given.Timeout.Duration, OnTimeout: given.OnTimeout}, time.Now())
	case m.key == editVolumeTimeout && given.VolumeTimeout != nil && given.VolumeTimeout.Duration == 0:
		return "it waits for its volumes with no time limit"
	}
	return ""
}

// button names what a timeout deletes.
func (m *editModel) button() (label string, danger bool) {
	given := (&form{Values: m.Values}).drain()
	after := func(d *metav1.Duration) string { return " after " + text.Duration(d.Duration) }
	machines := text.Count(len(slices.DeleteFunc(slices.Clone(m.Status.Machines), func(s v1.MachineStatus) bool { return !s.State.Reversible() })), "machine")
	switch timed := m.key == editTimeout && given.Timeout != nil; {
	case timed && given.Timeout.Duration == 0:
		return "Wait with no limit", false
	case timed && given.OnTimeout == v1.OnTimeoutProceed:
		return "Delete " + machines + after(given.Timeout), true
	case timed && given.OnTimeout == v1.OnTimeoutDeletePods:
		return "Delete the pods" + after(given.Timeout), true
	case m.key == editVolumeTimeout && given.VolumeTimeout != nil && given.VolumeTimeout.Duration > 0 && m.Spec.Action != v1.ActionDrain:
		return "Delete " + machines + after(given.VolumeTimeout), true
	}
	return m.label, m.danger
}

func (m *editModel) afterTimeout() []choice {
	return slices.DeleteFunc(afterTimeout("", m.Spec.Action != v1.ActionDrain), func(c choice) bool {
		forbidden := c.value != string(v1.OnTimeoutCancel) && m.forbidden[v1.RestrictOverrideBudgets] != ""
		return c.value == "" || forbidden || (m.Spec.Action == v1.ActionAdopt && c.value == string(v1.OnTimeoutCancel))
	})
}

func (s *server) prepareEdit(ctx context.Context, r *http.Request) (*editModel, error) {
	removal, err := s.readRemoval(ctx, r, false)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(edits, func(e edit) bool { return e.key == r.PostForm.Get("action") })
	switch {
	case i < 0:
		return nil, fleet.BadInput("there is no action %q", r.PostForm.Get("action"))
	case r.PostForm.Get("uid") != string(removal.UID):
		return nil, fleet.BadInput("removal %s is now another one; reload the page", removal.Name)
	}
	return &editModel{removal, &form{Values: r.PostForm}, edits[i]}, nil
}

func (s *server) showEdit(ctx context.Context, r *http.Request) (answer, error) {
	m, err := s.prepareEdit(ctx, r)
	if err != nil {
		return answer{}, err
	}
	if !m.Has("open") {
		m.Values = drainFields(m.Spec.Drain)
		// The first choice is the one that shows, so the button must be named for it.
		if choices := m.afterTimeout(); len(choices) > 0 {
			m.Set("on-timeout", cmp.Or(m.Get("on-timeout"), choices[0].value))
		}
	}
	return answer{body: editDialog(m, nil)}, nil
}

func (s *server) runEdit(ctx context.Context, r *http.Request) (answer, error) {
	m, err := s.prepareEdit(ctx, r)
	if err != nil {
		return answer{}, err
	}
	if err := m.apply(ctx); err != nil {
		return answer{editDialog(m, err), err}, nil
	}
	message := fmt.Sprintf("Recorded: %s.", strings.ToLower(m.title))
	if machines := m.Status.Machines; len(machines) == 1 && m.outcomeFor(&machines[0]) != "" {
		message += fmt.Sprintf(" %s: %s.", fleet.DisplayName(machines[0].MachineRef), m.outcomeFor(&machines[0]))
	}
	return answer{body: done(message, "")}, nil
}

func (m *editModel) apply(ctx context.Context) error {
	var change v1.DrainSettings
	switch given := m.drain(); m.key {
	case editCancel:
		return m.session.Cancel(ctx, m.NodeRemoval)
	case editSkipChecks:
		return m.session.Edit(ctx, m.NodeRemoval, change, v1.GuardChecks)
	case editSurge:
		change.Surge = new(true)
	case editDeletePods:
		change.DisableEviction = new(true)
	case editTimeout:
		// Both together, so that the policy's or the platform's meaning of a timeout is not taken on unseen.
		change.Timeout, change.OnTimeout = given.Timeout, given.OnTimeout
		if given.Timeout == nil || given.OnTimeout == "" {
			m.reject("give a timeout, and what follows it")
		}
	case editGrace:
		change.GracePeriod = given.GracePeriod
		if given.GracePeriod == nil {
			m.reject("give a grace period")
		}
	case editVolumeTimeout:
		change.VolumeTimeout = given.VolumeTimeout
		if given.VolumeTimeout == nil {
			m.reject("give a timeout")
		}
	}
	if m.problem != nil {
		return m.problem
	}
	return m.session.Edit(ctx, m.NodeRemoval, change)
}
