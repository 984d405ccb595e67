package request

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/again"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
)

// SetPolicy changes one pool's standing settings, and no other pool's. If the
// pool shares its policy, it gets its own, which starts as a copy.
func (s *Session) SetPolicy(ctx context.Context, c *fleet.Cluster, pool *fleet.Pool, change func(*v1.PoolPolicySpec)) error {
	return again.OnConflict(func() error {
		policies, err := s.Policies(ctx, c.Namespace)
		if err != nil {
			return err
		}
		governing := policy.Governing(policies, c.Key, pool)
		if policy.Dedicated(governing) {
			next := governing.DeepCopy()
			change(&next.Spec)
			return s.Patch(ctx, next, client.MergeFromWithOptions(governing, client.MergeFromWithOptimisticLock{}))
		}
		own := &v1.PoolPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: policyName(c, pool, policies)}, Spec: governing.Spec}
		own.Spec.Cluster, own.Spec.Pools, own.Spec.PoolSelector = c.Name, []string{pool.Name}, nil
		change(&own.Spec)
		return s.Create(ctx, own)
	})
}

// CheckScalable fails if the autoscaler could not have a pool, given a new maximum size or nil.
func (s *Session) CheckScalable(ctx context.Context, c *fleet.Cluster, pool *fleet.Pool, maxSize *int32) error {
	policies, err := s.Policies(ctx, c.Namespace)
	if err != nil {
		return err
	}
	next := policy.Governing(policies, c.Key, pool).DeepCopy()
	next.Spec.MaxSize = cmp.Or(maxSize, next.Spec.MaxSize)
	if why := policy.Unscalable(next, pool); why != "" {
		return fleet.BadName("%s, so it cannot be autoscaled; only worker pools with a --max can", why)
	}
	return nil
}

func policyName(c *fleet.Cluster, pool *fleet.Pool, existing []v1.PoolPolicy) string {
	name := fleet.Slug(c.Name, pool.Name)
	for i := range existing {
		if existing[i].Name == name {
			sum := sha256.Sum256([]byte(c.Name + "/" + pool.Name))
			return fmt.Sprintf("%s-%x", name, sum[:4])
		}
	}
	return name
}

// DeletePolicy deletes a pool's own policy, and returns its name.
func (s *Session) DeletePolicy(ctx context.Context, c *fleet.Cluster, pool *fleet.Pool) (string, error) {
	policies, err := s.Policies(ctx, c.Namespace)
	if err != nil {
		return "", err
	}
	governing := policy.Governing(policies, c.Key, pool)
	switch {
	case governing.Name == "":
		return "", fmt.Errorf("pool %s has no policy", pool.Name)
	case !policy.Dedicated(governing):
		return "", fmt.Errorf("policy %s may govern other pools too; if you mean it, use `kubectl delete poolpolicy %[1]s -n %s`", governing.Name, c.Namespace)
	}
	return governing.Name, s.Delete(ctx, governing, client.Preconditions{UID: &governing.UID})
}
