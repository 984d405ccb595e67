package web

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/input"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/text"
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
	actionRotate     = "rotate"
)

// planModel is the plan dialog. Its form carries all that was decided, with the machines and the pool by UID.
type planModel struct {
	*clusterView
	*form
	action string
	pool   *fleet.Pool
	// machines are the targets, and picked is why the one of a shrink was.
	machines []*fleet.Machine
	picked   string
	// draft and its plan are nil for an uncordon.
	draft *request.Draft
	plan  *v1.Plan
}

func (s *server) preparePlan(ctx context.Context, r *http.Request) (*planModel, error) {
	view, err := s.readClusterView(ctx, r, false)
	if err != nil {
		return nil, err
	}
	m := &planModel{clusterView: view, form: &form{Values: r.PostForm}, action: r.PostForm.Get("action"), picked: r.PostForm.Get("picked")}
	spec := v1.NodeRemovalSpec{Drain: m.drain(), Allow: m.waivers(), Protect: m.protections(), Reason: m.text("reason")}
	switch m.action {
	case actionShrink, actionGrow, actionDeletePool, actionRotate:
		m.pool, err = poolOf(view, m.form)
		if err == nil {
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

func poolOf(view *clusterView, f *form) (*fleet.Pool, error) {
	pool := view.Cluster.Pool(f.Get("pool"))
	if pool == nil || string(pool.Object.UID) != f.Get("pool-uid") {
		return nil, fleet.BadInput("pool %q is gone, or is now another pool", f.Get("pool"))
	}
	return pool, nil
}

func (m *planModel) prepareMachines(ctx context.Context, spec v1.NodeRemovalSpec) error {
	sel, err := selectionOf(m.clusterView, m.Values)
	if err != nil {
		return err
	}
	m.machines = sel.Machines
	if m.action == actionReplace && ptr.Deref(m.flag("new-first"), false) {
		return m.prepareRotation(ctx, spec, sel)
	}
	if m.action != actionUncordon {
		m.draft, err = m.session.Draft(ctx, sel, spec)
	}
	return err
}

func (m *planModel) preparePool(ctx context.Context, spec v1.NodeRemovalSpec) (err error) {
	by := int32(-1)
	switch {
	case m.action == actionDeletePool:
		m.machines = m.Cluster.MachinesOf(m.pool.Name)
		m.draft, err = m.session.DraftDeletePool(ctx, m.Cluster, m.pool, spec)
		return err
	case m.action == actionRotate:
		return m.prepareRotation(ctx, spec, nil)
	case m.action == actionGrow:
		by = ptr.Deref(m.count("by", "Machines to add", 1), 1)
	case m.Has("machine"):
		// The dialog has shown its choice of machine, and must not choose again.
		spec.Action = v1.ActionRemove
		return m.prepareMachines(ctx, spec)
	}
	scaling, err := m.session.Scale(ctx, m.Cluster, m.pool, spec, input.Amount{N: by}, true)
	if err != nil {
		return err
	}
	m.draft = scaling.Draft
	if len(scaling.Chosen) > 0 {
		m.machines, m.picked = []*fleet.Machine{scaling.Chosen[0].Machine}, scaling.Chosen[0].Why
	}
	return nil
}

// removes reports whether the dialog leads to a NodeRemoval, if only by way of a rotation.
func (m *planModel) removes() bool { return m.draft != nil && m.draft.Growth == nil }

// objection is why the plan cannot be confirmed as it stands.
func (m *planModel) objection() error {
	if m.problem != nil || m.draft == nil {
		return m.problem
	}
	if err := m.draft.Check(); err != nil || !m.draft.RunsHere() {
		return err
	}
	var names []string
	for _, machine := range m.machines {
		names = append(names, text.ShellQuote(fleet.DisplayName(machine.MachineRef)))
	}
	return fleet.BadInput("nodeshed is not installed here, so run this drain in a terminal: `nodeshed drain %s`", strings.Join(names, " "))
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

// shown identifies what the dialog shows, so that a confirmation counts only for that.
func (m *planModel) shown() string {
	if m.draft == nil {
		return digest(m.action, m.targetsDigest())
	}
	return digest(m.action, m.targetsDigest(), m.draft.Fingerprint())
}

// stakes lets a confirmation that comes too late be told what has changed.
func (m *planModel) stakes() string {
	if m.draft == nil {
		return ""
	}
	return strings.Join(m.draft.Stakes().Keys(), " ")
}

func (m *planModel) nameToType() string {
	switch {
	case m.draft == nil:
		return ""
	case m.action == actionGrow && fleet.IsControlPlaneOrEtcd(m.pool.Roles):
		// Here that is two clicks, where the command line has the pool's name typed.
		return m.Cluster.Name
	}
	return m.draft.NameToType()
}

func (s *server) showPlan(ctx context.Context, r *http.Request) (answer, error) {
	m, err := s.preparePlan(ctx, r)
	if err != nil {
		return answer{}, err
	}
	return answer{body: planDialog(m, nil)}, nil
}
