package web

import (
	"context"
	"net/http"
	"strconv"

	v1 "github.com/nodeshed/nodeshed/api/v1"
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
	m.load()
	return answer{body: settingsDialog(m, nil)}, nil
}

func (s *server) saveSettings(ctx context.Context, r *http.Request) (answer, error) {
	m, err := s.prepareSettings(ctx, r)
	if err != nil {
		return answer{}, err
	}
	if m.Get("version") != m.version() {
		return answer{}, errChanged
	}
	drain, autoscale, protect := m.drain(), m.flag("autoscale"), m.protections()
	lowest, highest, parallel := m.count("min", "Minimum", 0), m.count("max", "Maximum", 0), m.count("max-parallel", "Drains at once", 1)
	err = m.problem
	if err == nil {
		err = m.session.SetPolicy(ctx, m.Cluster, m.pool, func(spec *v1.PoolPolicySpec) error {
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
			return request.CheckAutoscale(spec, m.pool)
		})
	}
	if err != nil {
		return answer{settingsDialog(m, err), err}, nil
	}
	return answer{body: done("Saved the settings of pool "+m.pool.Name+". No machine is replaced.", "")}, nil
}
