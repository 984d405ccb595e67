package web

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/request"
)

var errReadOnly = errors.New("the dashboard was started with --read-only")

// permissions remembers for a while what the user may do. It only decides which actions are enabled; the API servers enforce.
type permissions struct {
	mu    sync.Mutex
	known map[string]accessReview
}

type accessReview struct {
	allowed bool
	at      time.Time
}

func (p *permissions) allow(key string, ask func() (bool, error)) bool {
	const remember = 30 * time.Second
	p.mu.Lock()
	v := p.known[key]
	p.mu.Unlock()
	if time.Since(v.at) < remember {
		return v.allowed
	}
	allowed, err := ask()
	if errors.Is(err, context.Canceled) {
		return v.allowed
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.known == nil {
		p.known = map[string]accessReview{}
	}
	// With no answer, the action stays enabled, and says what is wrong if it fails.
	p.known[key] = accessReview{allowed || err != nil, time.Now()}
	return p.known[key].allowed
}

const accessReviewTimeout = 3 * time.Second

// forbids says why the user cannot do something in the management cluster. It is empty if they can.
func (s *server) forbids(ctx context.Context, verb string, resource schema.GroupResource, namespace string) string {
	what := fmt.Sprintf("%s %s in namespace %s", verb, resource.Resource, namespace)
	ctx, cancel := context.WithTimeout(ctx, accessReviewTimeout)
	defer cancel()
	switch {
	case s.ReadOnly:
		return errReadOnly.Error()
	case !s.permissions.allow(what+resource.Group, func() (bool, error) { return s.base.Can(ctx, verb, resource, namespace) }):
		return "you may not " + what
	}
	return ""
}

// forbidsUncordon is forbids for the one write that goes to a workload cluster.
func (s *server) forbidsUncordon(ctx context.Context, c *fleet.Cluster) string {
	what := "patch nodes in cluster " + c.String()
	ctx, cancel := context.WithTimeout(ctx, accessReviewTimeout)
	defer cancel()
	switch conn := s.workloads.watched(c); {
	case s.ReadOnly:
		return errReadOnly.Error()
	case s.base.ChangeKind.Installed(ctx, fleet.Query{Cached: true}) == nil && s.forbids(ctx, "create", request.ChangeResource, c.Namespace) == "":
		return "" // the operator does it if the user cannot
	case conn == nil:
		return "the cluster's nodes are out of reach"
	case !s.permissions.allow(what, func() (bool, error) {
		review, err := conn.Client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "patch", Resource: "nodes"}},
		}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	}):
		return "you may not " + what
	}
	return ""
}

// restricted says why a policy keeps the user from something, or is empty.
func (s *server) restricted(ctx context.Context, namespace string, needs []policy.Permission) string {
	ctx, cancel := context.WithTimeout(ctx, accessReviewTimeout)
	defer cancel()
	for _, p := range needs {
		if !s.permissions.allow(fmt.Sprint(namespace, p), func() (bool, error) { return s.base.Has(ctx, namespace, p) }) {
			return p.Denial("you")
		}
	}
	return ""
}

// restrictedIn is restricted for a new removal with no further settings.
func (s *server) restrictedIn(ctx context.Context, view *clusterView, spec v1.NodeRemovalSpec, machines ...*fleet.Machine) string {
	return s.restricted(ctx, view.Cluster.Namespace, plan.RequestOf(view.Cluster, &spec, machines).Needs(view.Policies, view.Cluster))
}

// forbiddenIn returns the restrictions that keep the user from editing a removal. Where it cannot tell, the edit itself is refused.
func (s *server) forbiddenIn(ctx context.Context, session *request.Session, r *v1.NodeRemoval) map[v1.Restriction]string {
	policies, _ := session.Policies(ctx, r.Namespace)
	if r.Status.Phase.Finished() || !policy.Restricts(policies) {
		return nil
	}
	c, _ := session.Fleet.Cluster(ctx, fleet.ClusterOf(r), session.Cached)
	forbidden := map[v1.Restriction]string{}
	for i := 0; c != nil && i < len(r.Status.Machines); i++ {
		m := c.Machine(r.Status.Machines[i].UID)
		if m == nil {
			continue
		}
		for _, p := range policy.Restrictions(policies, c.Key, c.Pool(m.Pool)) {
			if forbidden[p.Restriction] == "" && (p.Restriction != v1.RestrictControlPlane || fleet.IsControlPlaneOrEtcd(m.Roles)) {
				forbidden[p.Restriction] = s.restricted(ctx, r.Namespace, []policy.Permission{p})
			}
		}
	}
	return forbidden
}
