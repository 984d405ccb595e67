package request

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
)

// Has asks the management cluster whether the user has a permission that a policy calls for.
func (s *Session) Has(ctx context.Context, namespace string, p policy.Permission) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: audit.Attributes(namespace, p)}}
	err := s.Create(ctx, review)
	return review.Status.Allowed, err
}

// answers takes a permission for granted where the API server does not say. The operator asks again, and decides.
func (s *Session) answers(ctx context.Context, namespace string, permissions []policy.Permission) policy.Answers {
	answers := policy.Answers{}
	for _, p := range permissions {
		answers[p] = ""
		if has, err := s.Has(ctx, namespace, p); err == nil && !has {
			answers[p] = p.Denial("you")
		}
	}
	return answers
}

// checkEdit refuses an edit that the operator would take back. request has all but the machines.
func (s *Session) checkEdit(ctx context.Context, cluster fleet.Key, request policy.Request, machines []v1.MachineRef) error {
	policies, err := s.Policies(ctx, cluster.Namespace)
	if err != nil || !policy.Restricts(policies) {
		return nil // the operator decides
	}
	c, _ := s.Fleet.Cluster(ctx, cluster, false)
	if c == nil {
		return nil
	}
	for _, ref := range machines {
		if m := c.Machine(ref.UID); m != nil {
			request.Machines = append(request.Machines, m)
		}
	}
	needs := request.Needs(policies, c)
	if why := s.answers(ctx, cluster.Namespace, needs).Denial(needs); why != "" {
		return refused(v1.GuardRestricted, why)
	}
	return nil
}

func alreadyEnded(noun, name string, phase v1.Phase) error {
	return fmt.Errorf("%s %s has already ended as %s", noun, name, phase)
}
