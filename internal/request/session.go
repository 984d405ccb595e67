// Package request is what a front door does, short of showing it: find the
// machines, plan, record a NodeRemoval, follow it and change it.
package request

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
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
	// Cached allows reads from the caches that WatchAll fills. What they return is only to be read.
	Cached bool
	// Watched, if set, may have a workload cluster at hand, which saves reading it.
	Watched func(*fleet.Cluster) *workload.Conn

	worlds map[fleet.Key]world
}

type world struct {
	api      kubernetes.Interface
	snapshot *workload.Snapshot
	err      error
}

// Clusters returns the clusters in scope. A cluster that was asked for by name must exist.
func (s *Session) Clusters(ctx context.Context) ([]*fleet.Cluster, error) {
	clusters, err := s.Fleet.Clusters(ctx, fleet.Query{Namespace: s.Namespace, Cluster: s.Cluster, Cached: s.Cached})
	if err != nil || len(clusters) > 0 || s.Cluster == "" {
		return clusters, s.explain(err)
	}
	all, _ := s.Fleet.Clusters(ctx, fleet.Query{Namespace: s.Namespace}) // only for suggestions
	var names []string
	for _, c := range all {
		names = append(names, c.Name)
	}
	return nil, fleet.BadInput("no cluster is named %q%s", s.Cluster, fleet.Near(s.Cluster, names))
}

// Within returns a session for another goroutine, narrowed to a cluster, that has read nothing yet.
func (s *Session) Within(cluster fleet.Key) *Session {
	narrowed := *s
	narrowed.Namespace, narrowed.Cluster, narrowed.worlds = cluster.Namespace, cluster.Name, nil
	return &narrowed
}

// Can asks the management cluster whether the user may do something.
func (s *Session) Can(ctx context.Context, verb string, resource schema.GroupResource, namespace string) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Group: resource.Group, Resource: resource.Resource, Namespace: namespace},
	}}
	err := s.Create(ctx, review)
	return review.Status.Allowed, err
}

// nodeshed's own resources, for Can.
var (
	RemovalResource = v1.GroupVersion.WithResource("noderemovals").GroupResource()
	PolicyResource  = v1.GroupVersion.WithResource("poolpolicies").GroupResource()
)

func (s *Session) explain(err error) error {
	if apierrors.IsForbidden(err) && s.Namespace == "" && strings.Contains(err.Error(), "at the cluster scope") {
		return fmt.Errorf("%w; if your access is limited to one namespace, give -n", err)
	}
	return err
}

// World reads a workload cluster once, through the user's own connection or else its kubeconfig Secret.
func (s *Session) World(ctx context.Context, c *fleet.Cluster) (kubernetes.Interface, *workload.Snapshot, error) {
	w := s.world(ctx, c)
	return w.api, w.snapshot, w.err
}

func (s *Session) world(ctx context.Context, c *fleet.Cluster) world {
	if w, ok := s.worlds[c.Key]; ok {
		return w
	}
	var w world
	w.api, w.snapshot, w.err = s.readWorld(ctx, c)
	if w.err == nil && s.Workloads[c.Name] != nil && !hosts(w.snapshot, c) {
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

func (s *Session) readWorld(ctx context.Context, c *fleet.Cluster) (kubernetes.Interface, *workload.Snapshot, error) {
	if s.Watched != nil {
		if conn := s.Watched(c); conn != nil {
			return conn.Client, conn.Snapshot(), nil
		}
	}
	cfg, err := s.WorkloadConfig(ctx, c)
	if err != nil {
		return nil, nil, err
	}
	api, err := workload.Dial(ctx, cfg)
	if err != nil {
		return nil, nil, err
	}
	snapshot, err := workload.Read(ctx, api)
	return api, snapshot, err
}

// WorkloadConfig returns the user's own connection to a cluster, or else the one in its Secret.
func (s *Session) WorkloadConfig(ctx context.Context, c *fleet.Cluster) (*rest.Config, error) {
	if cfg := s.Workloads[c.Name]; cfg != nil {
		return cfg, nil
	}
	return workload.ConfigFromSecret(ctx, s, c.Namespace, c.Kubeconfig)
}

// hosts guards against a context for the wrong cluster, in which every node would look empty.
func hosts(snapshot *workload.Snapshot, c *fleet.Cluster) bool {
	return !slices.ContainsFunc(c.Machines, func(m *fleet.Machine) bool { return m.Node != "" }) ||
		slices.ContainsFunc(c.Machines, func(m *fleet.Machine) bool { return snapshot.NodeOf(m.MachineRef) != nil })
}
