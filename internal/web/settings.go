package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/render"
	"github.com/nodeshed/nodeshed/internal/request"
)

// settingsModel is the dialog for a pool's PoolPolicy.
type settingsModel struct {
	*clusterView
	*form
	pool      *fleet.Pool
	governing *v1.PoolPolicy
	// effects are those of the form, as it is filled in, on the running removals.
	effects []request.Effect
}

func (s *server) prepareSettings(ctx context.Context, r *http.Request) (*settingsModel, error) {
	view, err := s.readClusterView(ctx, r, false)
	if err != nil {
		return nil, err
	}
	m := &settingsModel{clusterView: view, form: &form{Values: r.PostForm}}
	m.pool, err = poolOf(view, m.form)
	m.governing = policy.Governing(view.Policies, view.Cluster.Key, m.pool)
	return m, err
}

// version tells whether the policy is still the one that the dialog showed.
func (m *settingsModel) version() string {
	return string(m.governing.UID) + "/" + strconv.FormatInt(m.governing.Generation, 10)
}

func (m *settingsModel) load() {
	spec := m.governing.Spec
	m.Values = drainFields(spec.Drain)
	m.Set("protect", render.Protections(spec.Protect))
	m.Set("min", number(spec.MinSize))
	m.Set("max", number(spec.MaxSize))
	m.Set("max-parallel", number(spec.MaxParallel))
	if spec.Autoscale != nil {
		m.Set("autoscale", strconv.FormatBool(*spec.Autoscale))
	}
}

func (s *server) showSettings(ctx context.Context, r *http.Request) (answer, error) {
	m, err := s.prepareSettings(ctx, r)
	if err != nil {
		return answer{}, err
	}
	if !m.Has("version") {
		m.load()
		m.Set("version", m.version())
	}
	// A field that is half typed is no error yet.
	m.effects, _ = m.session.PreviewPolicy(ctx, m.Cluster, m.pool, m.change())
	return answer{body: settingsDialog(m, nil)}, nil
}

// change reads the form.
func (m *settingsModel) change() func(*v1.PoolPolicySpec) error {
	drain, autoscale, protect := m.drain(), m.flag("autoscale"), m.protections()
	lowest, highest, parallel := m.count("min", "Minimum", 0), m.count("max", "Maximum", 0), m.count("max-parallel", "Drains at once", 1)
	return func(spec *v1.PoolPolicySpec) error {
		// The dialog does not show these.
		drain.WaitForVolumes, drain.LoadBalancerWait = spec.Drain.WaitForVolumes, spec.Drain.LoadBalancerWait
		drain.ExcludeFromLoadBalancers = spec.Drain.ExcludeFromLoadBalancers
		// A client that does not know these fields must not turn them off.
		if m.Has("protect") {
			spec.Protect = protect
		} else {
			drain.WaitForJobs, drain.WaitForDoNotDisrupt = spec.Drain.WaitForJobs, spec.Drain.WaitForDoNotDisrupt
		}
		spec.Drain, spec.MinSize, spec.MaxSize, spec.MaxParallel, spec.Autoscale = drain, lowest, highest, parallel, autoscale
		return cmp.Or(m.problem, request.CheckAutoscale(spec, m.pool))
	}
}

// harmed are the nodes whose drain the form cuts short.
func (m *settingsModel) harmed() (nodes []string) {
	for _, e := range m.effects {
		if e.Destructive {
			nodes = append(nodes, e.Node)
		}
	}
	return nodes
}

func (m *settingsModel) unset() map[string]string {
	return unsetWords("Not set: ", policy.Resolve(v1.ActionRemove, v1.DrainSettings{}, &v1.PoolPolicy{}, m.pool.Drain), nil)
}

func (s *server) saveSettings(ctx context.Context, r *http.Request) (answer, error) {
	m, err := s.prepareSettings(ctx, r)
	if err != nil {
		return answer{}, err
	}
	message, err := m.save(ctx)
	if err != nil {
		return answer{settingsDialog(m, err), err}, nil
	}
	return answer{body: done(message, "")}, nil
}

func (m *settingsModel) save(ctx context.Context) (message string, err error) {
	if m.Get("version") != m.version() {
		// What was typed stays, and a second Save is meant.
		m.Set("version", m.version())
		return "", fmt.Errorf("%w: someone else has set %s", errChanged, cmp.Or(strings.Join(audit.Changes("", audit.Encode(m.governing.Spec)), ", "), "nothing"))
	}
	change := m.change()
	if m.effects, err = m.session.PreviewPolicy(ctx, m.Cluster, m.pool, change); err != nil {
		return "", err
	}
	if harmed := m.harmed(); len(harmed) > 0 && m.Get("shown") != digest(harmed...) {
		return "", errChanged
	} else if len(harmed) > 0 && !request.NameMatches(m.Get("confirm"), m.pool.Name) {
		return "", fleet.BadInput("type %s to go ahead", m.pool.Name)
	}
	saved := &v1.PoolPolicy{}
	if err := cmp.Or(change(&saved.Spec), m.session.SetPolicy(ctx, m.Cluster, m.pool, change)); err != nil {
		return "", err
	}
	message = "Saved the settings of pool " + m.pool.Name + "."
	if len(m.effects) == 0 {
		message += " No machine is replaced."
	}
	for _, overruled := range policy.Overruled(saved, m.pool) {
		message += " " + sentence(overruled) + "."
	}
	return message, nil
}
