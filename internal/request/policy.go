package request

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/retry"
)

// SetPolicy changes one pool's standing settings, and no other pool's. If the
// pool shares its policy, it gets its own, which starts as a copy.
func (s *Session) SetPolicy(ctx context.Context, c *fleet.Cluster, pool *fleet.Pool, change func(*v1.PoolPolicySpec) error) error {
	return retry.OnConflict(func() error {
		policies, err := s.Policies(ctx, c.Namespace)
		if err != nil {
			return err
		}
		governing := policy.Governing(policies, c.Key, pool)
		next := governing.DeepCopy()
		if err := cmp.Or(change(&next.Spec), checkBounds(&next.Spec), CheckPace(next.Spec.Pace)); err != nil {
			return err
		}
		// An empty policy of its own would only hide a shared one that comes later.
		if governing.Name == "" && equality.Semantic.DeepEqual(next.Spec, governing.Spec) {
			return nil
		}
		if policy.Dedicated(governing) {
			return explainUnknownField(s.Patch(ctx, next, client.MergeFromWithOptions(governing, client.MergeFromWithOptimisticLock{}), strict))
		}
		own := &v1.PoolPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: policyName(c, pool, policies)}, Spec: next.Spec}
		// The shared policy's restrictions hold here in any case, and a copy of them would need permissions of its own.
		own.Spec.Restrict = slices.DeleteFunc(own.Spec.Restrict, func(r v1.Restriction) bool { return slices.Contains(governing.Spec.Restrict, r) })
		own.Spec.Cluster, own.Spec.Pools, own.Spec.PoolSelector = c.Name, []string{pool.Name}, nil
		return explainUnknownField(s.Create(ctx, own, strict))
	})
}

func checkBounds(spec *v1.PoolPolicySpec) error {
	if spec.MinSize != nil && spec.MaxSize != nil && *spec.MinSize > *spec.MaxSize {
		return fleet.BadInput("the minimum is above the maximum: spec.minSize would be %d, and spec.maxSize %d", *spec.MinSize, *spec.MaxSize)
	}
	return nil
}

// CheckAutoscale fails if the settings offer the autoscaler a pool that it could not have.
func CheckAutoscale(spec *v1.PoolPolicySpec, pool *fleet.Pool) error {
	if why := policy.Unscalable(&v1.PoolPolicy{Spec: *spec}, pool); why != "" && ptr.Deref(spec.Autoscale, false) {
		return fleet.BadInput("%s, so it cannot be autoscaled; only worker pools with a maximum can", why)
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
	// The record comes first, since the operator makes one without a name as soon as it sees the deletion.
	if err := s.Delete(ctx, governing, client.Preconditions{UID: &governing.UID}, client.DryRunAll); err != nil {
		return "", err
	}
	record := audit.PolicyDeletion(governing)
	s.note(ctx, record)
	if err = s.Delete(ctx, governing, client.Preconditions{UID: &governing.UID}); err != nil && record.UID != "" {
		_ = s.Delete(ctx, record) // if the deletion has landed after all, the operator records it
	}
	return governing.Name, err
}

// PreviewPolicy returns what SetPolicy would do to the pool's running removals, or with no change what DeletePolicy would.
func (s *Session) PreviewPolicy(ctx context.Context, c *fleet.Cluster, pool *fleet.Pool, change func(*v1.PoolPolicySpec) error) ([]Effect, error) {
	records, err := s.readRecords(ctx, c.Namespace, s.UnfinishedRemovals)
	if apierrors.IsForbidden(err) {
		return nil, nil // a role for policies alone
	} else if err != nil {
		return nil, err
	}
	before := policy.Governing(records.Policies, c.Key, pool)
	after := before.DeepCopy()
	if change != nil {
		err = cmp.Or(change(&after.Spec), checkBounds(&after.Spec), CheckPace(after.Spec.Pace))
	} else if policy.Dedicated(before) {
		after = policy.Governing(slices.DeleteFunc(slices.Clone(records.Policies), func(p v1.PoolPolicy) bool { return p.UID == before.UID }), c.Key, pool)
	}
	if err != nil || equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		return nil, err
	}
	return PolicyEffects(c, pool, records.Removals, before, after, time.Now()), nil
}
