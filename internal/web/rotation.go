package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/render"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/text"
)

type rotationModel struct {
	*v1.NodeRotation
	session *request.Session
	// off says why it cannot be changed.
	url, off string
}

func (s *server) readRotation(ctx context.Context, r *http.Request, cached bool) (*rotationModel, error) {
	namespace, name := r.PathValue("namespace"), r.PathValue("name")
	session, err := s.session(fleet.Key{Namespace: namespace, Name: s.base.Cluster}, cached)
	if err != nil {
		return nil, err
	}
	all, err := session.Rotations(ctx, namespace)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all, func(r v1.NodeRotation) bool { return r.Name == name })
	if i < 0 {
		return nil, fleet.BadInput("namespace %s has no rotation named %q; it may have expired", namespace, name)
	}
	return &rotationModel{all[i].DeepCopy(), session, rotationURL(namespace, name), s.forbids(ctx, "patch", request.RotationResource, namespace)}, nil
}

func (s *server) rotationPage(ctx context.Context, r *http.Request) (page, error) {
	m, err := s.readRotation(ctx, r, true)
	if err != nil {
		return page{}, err
	}
	return page{title: rotationTitle(m.NodeRotation), crumbs: []link{{m.Spec.Cluster, clusterURL(fleet.Key{Namespace: m.Namespace, Name: m.Spec.Cluster})}, {m.Name, m.url}},
		body: rotationBody(m)}, nil
}

// control is a change to a running rotation.
type control struct {
	key, label, title, lead string
	apply                   func(*request.Session, context.Context, *v1.NodeRotation) error
}

var (
	pauseRotation = control{"pause", "Pause", "Pause this rotation", "The batch that is under way runs to its end, and no other starts.", (*request.Session).Pause}
	// Resuming accepts whatever has stopped the rotation, so its dialog shows that.
	resumeRotation = control{"resume", "Resume", "Resume this rotation", "It goes on with the machines that are left.", (*request.Session).Resume}
	cancelRotation = control{"cancel", "Cancel rotation", "Cancel this rotation",
		"Every machine that is not yet being deleted stays. The new machines that were added for those are drained and removed.", (*request.Session).CancelRotation}
)

// controls are those that make sense as the rotation stands.
func (m *rotationModel) controls() []control {
	switch {
	case m.Status.Phase.Finished(), m.Spec.Cancel && m.Status.Halt == nil:
		return nil
	case m.Spec.Cancel:
		return []control{resumeRotation}
	case m.Spec.Paused || m.Status.Halt != nil:
		return []control{cancelRotation, resumeRotation}
	}
	return []control{cancelRotation, pauseRotation}
}

// takenBack names the new machines that a control would have removed.
func (m *rotationModel) takenBack(c control) []string {
	if c.key != cancelRotation.key && !m.Spec.Cancel {
		return nil
	}
	return render.TakenBack(m.NodeRotation)
}

// shown identifies the rotation, the machines that a cancel would remove, and the failure that a resume would accept.
func (m *rotationModel) shown(c control) string {
	parts := append([]string{string(m.UID)}, m.takenBack(c)...)
	if halt := m.Status.Halt; halt != nil {
		parts = append(parts, halt.Blocker.Message)
	}
	return digest(parts...)
}

func (m *rotationModel) action(c control) action {
	return action{label: c.label, url: m.url + "/ask", fields: url.Values{"action": {c.key}}.Encode(), why: m.off}
}

func (s *server) prepareControl(ctx context.Context, r *http.Request) (*rotationModel, control, error) {
	m, err := s.readRotation(ctx, r, false)
	if err != nil {
		return nil, control{}, err
	}
	for _, c := range m.controls() {
		if c.key == r.PostForm.Get("action") {
			return m, c, nil
		}
	}
	return nil, control{}, fleet.BadInput("as rotation %s stands now, it has no action %q", m.Name, r.PostForm.Get("action"))
}

func (s *server) showControl(ctx context.Context, r *http.Request) (answer, error) {
	m, c, err := s.prepareControl(ctx, r)
	if err != nil {
		return answer{}, err
	}
	return answer{body: controlDialog(m, c, nil)}, nil
}

func (s *server) runControl(ctx context.Context, r *http.Request) (answer, error) {
	m, c, err := s.prepareControl(ctx, r)
	if err != nil {
		return answer{}, err
	}
	if err = errChanged; r.PostForm.Get("shown") == m.shown(c) {
		err = c.apply(m.session, ctx, m.DeepCopy())
	}
	if err != nil {
		return answer{controlDialog(m, c, err), err}, nil
	}
	return answer{body: done(fmt.Sprintf("Recorded: %s rotation %s.", c.key, m.Name), "")}, nil
}

func (m *rotationModel) done() (n int) {
	for _, machine := range m.Status.Machines {
		if machine.State.Done() {
			n++
		}
	}
	return n
}

func rotationURL(namespace, name string) string {
	return "/rotations/" + url.PathEscape(namespace) + "/" + url.PathEscape(name)
}

func rotationTitle(r *v1.NodeRotation) string {
	var pools []string
	for _, pool := range r.Status.Pools {
		pools = append(pools, pool.Name)
	}
	if len(pools) == 0 {
		return "Rotate " + cmp.Or(text.List(r.Spec.Pools), "cluster "+r.Spec.Cluster)
	}
	return fmt.Sprintf("Rotate %s of %s", text.Count(len(r.Status.Machines), "machine"), text.List(pools))
}

func rotationBlockers(r *v1.NodeRotation) []v1.Blocker {
	return slices.DeleteFunc(slices.Clone(r.Status.Blockers), func(b v1.Blocker) bool { return time.Since(b.Since.Time) < blockedAfter })
}

func rotationBadge(r *v1.NodeRotation) badge {
	switch running := !r.Status.Phase.Finished(); {
	case len(rotationBlockers(r)) > 0:
		return badge{"Blocked", toneWarn}
	case running && r.Spec.Paused && !r.Spec.Cancel:
		return badge{"Paused", toneQuiet}
	}
	return badgeOfPhase(r.Status.Phase)
}

func rotatedBadge(state v1.RotationState) badge {
	return badge{string(state), cmp.Or(map[v1.RotationState]tone{v1.RotationReplaced: toneGood, v1.RotationWaiting: toneBusy, v1.RotationRemoving: toneBusy}[state], toneQuiet)}
}

// recentRotations returns the rotations that run, and the latest of those that have ended, the newest first.
func recentRotations(all []v1.NodeRotation) (running, ended []*v1.NodeRotation) {
	const maxEnded = 5
	for i := range all {
		switch r := &all[i]; {
		case r.Spec.DryRun:
		case r.Status.Phase.Finished():
			ended = append(ended, r)
		default:
			running = append(running, r)
		}
	}
	for _, some := range [][]*v1.NodeRotation{running, ended} {
		slices.SortFunc(some, func(a, b *v1.NodeRotation) int {
			return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
		})
	}
	return running, ended[:min(len(ended), maxEnded)]
}

// rotationMessage replaces the one message that is a command.
func rotationMessage(r *v1.NodeRotation) string {
	if meta.IsStatusConditionTrue(r.Status.Conditions, v1.ConditionPaused) && len(r.Status.Blockers) == 0 {
		return "paused; no batch starts until it is resumed"
	}
	return r.Status.Message
}

// plannedPace leaves out the next window as the plan saw it, which may be days old.
func plannedPace(pace v1.PlannedPace) string {
	pace.NextWindow = nil
	return render.Pace(pace)
}
