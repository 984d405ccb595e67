package audit

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/policy"
)

// PolicyName is that of the admission policies which vouch for authors.
const PolicyName = "nodeshed-authors"

// Creator is the part of a client that sends reviews.
type Creator interface {
	Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error
}

// Attributes are what RBAC is asked for a permission.
func Attributes(namespace string, p policy.Permission) *authorizationv1.ResourceAttributes {
	return &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: p.Restriction.Verb(), Group: v1.GroupVersion.Group, Resource: "poolpolicies", Name: p.Policy}
}

// Authorize asks the API server whether every signer has each permission. Where it cannot tell who they are, none is granted.
func Authorize(ctx context.Context, c Creator, namespace string, signers Signers, permissions []policy.Permission) (policy.Answers, error) {
	answers := policy.Answers{}
	if len(permissions) == 0 {
		return answers, nil
	}
	doubt, err := Doubt(ctx, c, namespace, signers)
	if err != nil {
		return nil, err
	}
	for _, p := range permissions {
		answers[p] = ""
		if doubt != "" {
			answers[p] = fmt.Sprintf("PoolPolicy %s restricts who may %s, and %s", p.Policy, policy.Restricted(p.Restriction), doubt)
			continue
		}
		for _, author := range signers.Authors {
			switch allowed, err := may(ctx, c, author, Attributes(namespace, p)); {
			case apierrors.IsForbidden(err):
				answers[p] = "the operator may not create SubjectAccessReviews, which PoolPolicy " + p.Policy + " calls for; run `nodeshed install`"
			case err != nil:
				return nil, fmt.Errorf("asking for the requester's permissions: %w", err)
			case !allowed:
				answers[p] = cmp.Or(answers[p], p.Denial(author.User))
			}
		}
	}
	return answers, nil
}

// Doubt says why the signers cannot be believed, or is empty. Only a dry run in another's name shows that the admission policy is at work.
func Doubt(ctx context.Context, c Creator, namespace string, signers Signers) (string, error) {
	if signers.Unsigned {
		return "nothing says who asked; use nodeshed's command line or dashboard, which sign their requests", nil
	}
	switch err := c.Create(ctx, &v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "probe-"},
		Spec: v1.NodeRemovalSpec{Cluster: "nodeshed-probe", Targets: []v1.Target{{Name: "none"}}, DryRun: true, RequestedBy: "nobody at all"}}, client.DryRunAll); {
	case err == nil:
		return "nothing vouches for who asked, since the admission policy " + PolicyName + " is not in force; run `nodeshed install`", nil
	case strings.Contains(err.Error(), "ValidatingAdmissionPolicy '"+PolicyName+"'"):
		return "", nil
	case apierrors.IsInvalid(err), apierrors.IsForbidden(err), apierrors.IsBadRequest(err):
		return "the operator cannot tell whether anything vouches for who asked: " + err.Error(), nil
	default:
		return "", fmt.Errorf("asking whether anything vouches for the requester: %w", err)
	}
}

func may(ctx context.Context, c Creator, who v1.Author, what *authorizationv1.ResourceAttributes) (bool, error) {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: who.User, Groups: who.Groups, ResourceAttributes: what}}
	err := c.Create(ctx, review)
	return review.Status.Allowed, err
}
