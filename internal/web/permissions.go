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

	"github.com/nodeshed/nodeshed/internal/fleet"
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
