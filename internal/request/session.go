// Package request is what a front door does, short of showing it: find the
// machines, plan, record a NodeRemoval, follow it and change it.
package request

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/install"
	"github.com/nodeshed/nodeshed/internal/management"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// ErrWorkload starts the error for a workload cluster that could not be read.
var ErrWorkload = errors.New("cannot reach cluster")

// Session is one user's view of a management cluster. It is for one goroutine at a time.
type Session struct {
	*management.Conn
	// Namespace and Cluster narrow every look-up, if set.
	Namespace, Cluster string
	// Workloads are the user's own connections to workload clusters, by cluster name.
	Workloads map[string]*rest.Config

	worlds map[fleet.Key]world
}

type world struct {
	api      kubernetes.Interface
	snapshot *workload.Snapshot
	err      error
}

// Clusters returns the clusters in scope. A cluster that was asked for by name must exist.
func (s *Session) Clusters(ctx context.Context, cached bool) ([]*fleet.Cluster, error) {
	clusters, err := s.Fleet.Clusters(ctx, fleet.Query{Namespace: s.Namespace, Cluster: s.Cluster, Cached: cached})
	if err != nil || len(clusters) > 0 || s.Cluster == "" {
		return clusters, s.explain(err)
	}
	all, _ := s.Fleet.Clusters(ctx, fleet.Query{Namespace: s.Namespace}) // only for suggestions
	var names []string
	for _, c := range all {
		names = append(names, c.Name)
	}
	return nil, fleet.BadName("no cluster is named %q%s", s.Cluster, fleet.Near(s.Cluster, names))
}

// Removals lists those of a namespace, or install.ErrMissing.
func (s *Session) Removals(ctx context.Context, namespace string) ([]v1.NodeRemoval, error) {
	var list v1.NodeRemovalList
	err := s.List(ctx, &list, client.InNamespace(namespace))
	return slices.DeleteFunc(list.Items, func(r v1.NodeRemoval) bool { return s.Cluster != "" && r.Spec.Cluster != s.Cluster }), s.explain(install.Explain(err))
}

// Policies lists those of a namespace, or install.ErrMissing.
func (s *Session) Policies(ctx context.Context, namespace string) ([]v1.PoolPolicy, error) {
	var list v1.PoolPolicyList
	err := s.List(ctx, &list, client.InNamespace(namespace))
	return list.Items, s.explain(install.Explain(err))
}

// UnlessMissing drops install.ErrMissing, for what works with nothing installed.
func UnlessMissing(err error) error {
	if errors.Is(err, install.ErrMissing) {
		return nil
	}
	return err
}

func (s *Session) explain(err error) error {
	if apierrors.IsForbidden(err) && s.Namespace == "" && strings.Contains(err.Error(), "at the cluster scope") {
		return fmt.Errorf("%w; if your access is limited to one namespace, give -n", err)
	}
	return err
}

// world reads a workload cluster once, through the user's own connection or else its kubeconfig Secret.
func (s *Session) world(ctx context.Context, c *fleet.Cluster) world {
	if w, ok := s.worlds[c.Key]; ok {
		return w
	}
	var w world
	cfg, own := s.Workloads[c.Name]
	if !own {
		cfg, w.err = workload.ConfigFromSecret(ctx, s, c.Namespace, c.Kubeconfig)
	}
	if w.err == nil {
		w.api, w.err = workload.Dial(ctx, cfg)
	}
	if w.err == nil {
		w.snapshot, w.err = workload.Read(ctx, w.api)
	}
	if w.err == nil && own && !hosts(w.snapshot, c) {
		w.snapshot, w.err = nil, errors.New("the context given for it has none of its nodes")
	}
	if w.err != nil {
		w.err = fmt.Errorf("%w %s: %w", ErrWorkload, c.Name, w.err)
	}
	if s.worlds == nil {
		s.worlds = map[fleet.Key]world{}
	}
	s.worlds[c.Key] = w
	return w
}

// hosts guards against a context for the wrong cluster, in which every node would look empty.
func hosts(snapshot *workload.Snapshot, c *fleet.Cluster) bool {
	return !slices.ContainsFunc(c.Machines, func(m *fleet.Machine) bool { return m.Node != "" }) ||
		slices.ContainsFunc(c.Machines, func(m *fleet.Machine) bool { return snapshot.NodeOf(m.MachineRef) != nil })
}
