// Package request is what the command line and the dashboard share. A change goes through four steps:
//
//  1. Draft: Session.Draft, DraftDeletePool, DraftRotation or Scale plans it.
//  2. Check: Draft.Check says why it cannot go ahead.
//  3. Confirm: Draft.Confirm has the front end ask the user.
//  4. Submit: Session.Submit or SubmitRotation carries out what was confirmed.
//
// The package also finds machines by name, and follows, edits and cancels removals. It shows nothing.
package request

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/management"
	"github.com/nodeshed/nodeshed/internal/workload"
)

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
	// Warn, if set, is told of a failure beside a change that has been made.
	Warn func(string)

	workloadReads map[fleet.Key]workloadRead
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
	narrowed.Namespace, narrowed.Cluster, narrowed.workloadReads = cluster.Namespace, cluster.Name, nil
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
	RemovalResource  = v1.GroupVersion.WithResource("noderemovals").GroupResource()
	RotationResource = v1.GroupVersion.WithResource("noderotations").GroupResource()
	ChangeResource   = v1.GroupVersion.WithResource("clusterchanges").GroupResource()
	PolicyResource   = v1.GroupVersion.WithResource("poolpolicies").GroupResource()
)

func (s *Session) explain(err error) error {
	if apierrors.IsForbidden(err) && s.Namespace == "" && strings.Contains(err.Error(), "at the cluster scope") {
		return fmt.Errorf("%w; if your access is limited to one namespace, give -n", err)
	}
	return err
}

// LacksRights reports whether RBAC has forbidden a request. Only the wording tells that from the denial of an admission policy or a webhook.
func LacksRights(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), `User "`) && strings.Contains(err.Error(), " cannot ")
}
