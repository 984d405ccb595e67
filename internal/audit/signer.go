package audit

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// Signer is a client that puts its user's name on each spec of ours that it writes. From Kubernetes 1.36 the API server does that too.
type Signer struct {
	client.WithWatch

	mu      sync.Mutex
	user    authenticationv1.UserInfo
	askedAt time.Time
}

// whoAmI has no name where the API server does not say. That is no reason to refuse a request.
func (s *Signer) whoAmI(ctx context.Context) authenticationv1.UserInfo {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A token that is renewed may bring other groups.
	if time.Since(s.askedAt) > time.Minute {
		review := &authenticationv1.SelfSubjectReview{}
		if s.WithWatch.Create(ctx, review) == nil {
			s.user, s.askedAt = review.Status.UserInfo, time.Now()
		}
	}
	return s.user
}

// signature returns the fields that say who wrote an object, or nil for a kind that has none.
func signature(obj client.Object) (requestedBy *string, authors *v1.Authors) {
	switch o := obj.(type) {
	case *v1.NodeRemoval:
		return &o.Spec.RequestedBy, &o.Spec.Authors
	case *v1.NodeRotation:
		return &o.Spec.RequestedBy, &o.Spec.Authors
	case *v1.ClusterChange:
		return &o.Spec.RequestedBy, &o.Spec.Authors
	}
	return nil, nil
}

// Create implements client.Writer.
func (s *Signer) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	return s.signed(ctx, obj, 1, func() error { return s.WithWatch.Create(ctx, obj, opts...) })
}

// Patch implements client.Writer. It signs a merge patch that is made from obj.
func (s *Signer) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	write := func() error { return s.WithWatch.Patch(ctx, obj, patch, opts...) }
	var changed struct{ Spec json.RawMessage }
	if data, err := patch.Data(obj); err != nil || patch.Type() != types.MergePatchType || json.Unmarshal(data, &changed) != nil || changed.Spec == nil {
		return write()
	}
	return s.signed(ctx, obj, obj.GetGeneration()+1, write)
}

func (s *Signer) signed(ctx context.Context, obj client.Object, generation int64, write func() error) error {
	requestedBy, authors := signature(obj)
	policy, isPolicy := obj.(*v1.PoolPolicy)
	if authors == nil && !isPolicy {
		return write()
	}
	user := s.whoAmI(ctx)
	switch {
	case user.Username == "":
		return write()
	case isPolicy:
		if policy.Annotations == nil {
			policy.Annotations = map[string]string{}
		}
		policy.Annotations[v1.AnnotationChangedBy] = fmt.Sprint(generation, " ", user.Username)
		return write()
	case generation == 1 && *requestedBy == "" && len(user.Username) <= 253:
		*requestedBy = user.Username
	}
	before := *authors
	kept := slices.DeleteFunc(slices.Clone(before), func(a v1.Author) bool { return a.Generation >= generation })
	kept = append(kept, v1.Author{User: user.Username, Groups: user.Groups, Generation: generation})
	*authors = kept[max(len(kept)-v1.MaxAuthors, 0):]
	err := write()
	// Older CRDs lack the field, and the API server has no reason code for that.
	if err != nil && strings.Contains(err.Error(), `unknown field "spec.authors"`) {
		*authors = before
		return write()
	}
	return err
}

// ChangedBy returns who wrote a policy's current spec, or Unknown.
func ChangedBy(p *v1.PoolPolicy) string {
	if user, current := strings.CutPrefix(p.Annotations[v1.AnnotationChangedBy], fmt.Sprint(p.Generation, " ")); current {
		return user
	}
	return Unknown
}
