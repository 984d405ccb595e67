package web

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/install"
	"github.com/nodeshed/nodeshed/internal/render"
	"github.com/nodeshed/nodeshed/internal/request"
)

// The values of a plan dialog's field "action".
const (
	actionRemove     = "remove"
	actionReplace    = "replace"
	actionDrain      = "drain"
	actionUncordon   = "uncordon"
	actionShrink     = "shrink"
	actionGrow       = "grow"
	actionDeletePool = "delete-pool"
)

var errChanged = errors.New("things have changed since this plan was shown; look it over again")

// planModel is the plan dialog. Its form carries all that was decided, with the machines and the pool by UID.
type planModel struct {
	*scene
	*form
	action string
	pool   *fleet.Pool
	// machines are the targets, and picked is why the one of a shrink was.
	machines []*fleet.Machine
	picked   string
	by       int32
	// draft is nil for the two actions that are plain writes, and plan too for an uncordon.
	draft *request.Draft
	plan  *v1.Plan
}

func (s *server) preparePlan(ctx context.Context, r *http.Request) (*planModel, error) {
	sc, err := s.readScene(ctx, r, false)
	if err != nil {
		return nil, err
	}
	m := &planModel{scene: sc, form: &form{Values: r.PostForm}, action: r.PostForm.Get("action"), picked: r.PostForm.Get("picked")}
	spec := v1.NodeRemovalSpec{Drain: m.drain(), Allow: m.waivers(), Protect: m.protections(), Reason: m.text("reason")}
	switch m.action {
	case actionShrink, actionGrow, actionDeletePool:
		if m.pool, err = poolOf(sc, m.form); err == nil {
			err = m.preparePool(ctx, spec)
		}
	case actionRemove, actionReplace, actionDrain, actionUncordon:
		spec.Action = map[string]v1.Action{actionRemove: v1.ActionRemove, actionReplace: v1.ActionReplace, actionDrain: v1.ActionDrain}[m.action]
		err = m.prepareMachines(ctx, spec)
	default:
		err = fleet.BadInput("there is no action %q", m.action)
	}
	if err == nil && m.draft != nil {
		m.plan = m.draft.Plan
	}
	return m, err
}

func poolOf(sc *scene, f *form) (*fleet.Pool, error) {
	pool := sc.Cluster.Pool(f.Get("pool"))
	if pool == nil || string(pool.Object.UID) != f.Get("pool-uid") {
		return nil, fleet.BadInput("pool %q is gone, or is now another pool", f.Get("pool"))
	}
	return pool, nil
}

func (m *planModel) prepareMachines(ctx context.Context, spec v1.NodeRemovalSpec) error {
	sel, err := selectionOf(m.scene, m.Values)
	if err != nil {
		return err
	}
	if m.machines = sel.Machines; m.action != actionUncordon {
		m.draft, err = m.session.Draft(ctx, sel, spec)
	}
	return err
}

func (m *planModel) preparePool(ctx context.Context, spec v1.NodeRemovalSpec) (err error) {
	var scaling *request.Scaling
	switch {
	case m.action == actionDeletePool:
		m.machines = m.Cluster.MachinesOf(m.pool.Name)
		m.draft, err = m.session.DraftDeletePool(ctx, m.Cluster, m.pool, spec)
	case m.action == actionGrow:
		m.by = *cmp.Or(m.count("by", "Machines to add", 1), new(int32(1)))
		if scaling, err = m.session.Scale(ctx, m.Cluster, m.pool, spec, m.by, true); err == nil {
			m.plan = scaling.Growth
		}
	case m.Has("machine"):
		// It has picked, and keeps to its pick.
		spec.Action = v1.ActionRemove
		err = m.prepareMachines(ctx, spec)
	default:
		if scaling, err = m.session.Scale(ctx, m.Cluster, m.pool, spec, -1, true); err == nil {
			m.draft, m.machines, m.picked = scaling.Draft, []*fleet.Machine{scaling.Chosen[0].Machine}, scaling.Chosen[0].Why
		}
	}
	return err
}

// objection is why the plan cannot be confirmed as it stands.
func (m *planModel) objection() error {
	switch {
	case m.problem != nil:
		return m.problem
	case m.plan != nil && len(m.plan.Refusals) > 0:
		return &request.Refused{Refusal: m.plan.Refusals[0]}
	case m.draft != nil && !m.draft.Installed:
		return install.ErrMissing
	case m.draft != nil && m.draft.Unchecked != nil:
		return fmt.Errorf("pods not checked: %w", m.draft.Unchecked)
	}
	return nil
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:12])
}

func (m *planModel) targetsDigest() string {
	var uids []string
	for _, machine := range m.machines {
		uids = append(uids, string(machine.UID))
	}
	slices.Sort(uids)
	return digest(uids...)
}

// shown sums up what a person agrees to: the machines, the settings in force, the downtime and losses, what each waiver covers, and the size that a pool grows from.
func (m *planModel) shown() string {
	parts := []string{m.action, m.targetsDigest()}
	if m.action == actionGrow {
		parts = append(parts, strconv.Itoa(int(m.pool.Desired)), strconv.Itoa(int(m.by)))
	}
	if m.draft != nil {
		for _, machine := range m.plan.Machines {
			parts = append(parts, render.Settings(machine.Settings))
		}
		parts = append(parts, m.plan.Downtime...)
		for _, volume := range m.plan.LostVolumes {
			parts = append(parts, volume.Name)
		}
		for _, warning := range m.plan.Warnings {
			if slices.ContainsFunc(m.plan.Waived, func(guard v1.Guard) bool { return strings.HasPrefix(warning, string(guard)) }) {
				// What follows in brackets counts other nodes, and changes whenever one joins.
				objection, _, _ := strings.Cut(warning, " (")
				parts = append(parts, objection)
			}
		}
	}
	return digest(parts...)
}

func (m *planModel) nameToType() string {
	switch {
	case m.draft != nil:
		return request.NameToType(m.plan)
	case m.action == actionGrow && fleet.IsControlPlaneOrEtcd(m.pool.Roles):
		return m.Cluster.Name
	}
	return ""
}

func (s *server) showPlan(ctx context.Context, r *http.Request) (answer, error) {
	m, err := s.preparePlan(ctx, r)
	if err != nil {
		return answer{}, err
	}
	return answer{body: planDialog(m, nil)}, nil
}

// runPlan plans again: a request need not have come from the dialog, and the cluster has moved on since.
func (s *server) runPlan(ctx context.Context, r *http.Request) (answer, error) {
	m, err := s.preparePlan(ctx, r)
	if err != nil {
		return answer{}, err
	}
	var told answer
	switch err = m.objection(); {
	case err != nil:
	case m.Get("shown") != m.shown():
		err = errChanged
	case m.nameToType() != "" && !strings.EqualFold(m.text("confirm"), m.nameToType()):
		err = fleet.BadInput("type %s to go ahead", m.nameToType())
	default:
		told, err = m.run(ctx)
	}
	if err != nil {
		return answer{planDialog(m, err), err}, nil
	}
	return told, nil
}

func (m *planModel) run(ctx context.Context) (answer, error) {
	switch m.action {
	case actionGrow:
		return answer{body: done(fmt.Sprintf("Pool %s is growing to %d.", m.pool.Name, m.plan.Pools[0].After), "")}, m.session.Grow(ctx, m.Cluster, m.pool, m.by)
	case actionUncordon:
		return answer{body: done("Uncordoned "+m.names()+".", "")}, m.session.Uncordon(ctx, &request.Selection{Cluster: m.Cluster, Machines: m.machines})
	}
	removal, err := m.session.Submit(ctx, m.draft.Removal, func(string) {})
	if err != nil {
		return answer{}, err
	}
	if p := removal.Status.Plan; removal.Status.Phase == v1.PhaseRefused && p != nil && len(p.Refusals) > 0 {
		m.plan = p
		return answer{}, &request.Refused{Refusal: p.Refusals[0]}
	}
	if phase := removal.Status.Phase; phase != v1.PhaseRunning && phase != v1.PhaseSucceeded {
		return answer{}, fmt.Errorf("removal %s ended as %s: %s", removal.Name, phase, removal.Status.Message)
	}
	return answer{body: done("Started: "+titleOf(removal)+".", removalURL(removal.Namespace, removal.Name))}, nil
}
