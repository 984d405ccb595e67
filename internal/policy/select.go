// Package policy decides which PoolPolicy governs a pool, and which drain
// settings follow for a machine.
package policy

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// Selecting returns the policies that select a pool, the one that governs it first.
func Selecting(policies []v1.PoolPolicy, cluster fleet.Key, pool *fleet.Pool) []*v1.PoolPolicy {
	var selecting []*v1.PoolPolicy
	for i := range policies {
		if pool != nil && selects(&policies[i], cluster, pool) {
			selecting = append(selecting, &policies[i])
		}
	}
	slices.SortFunc(selecting, func(a, b *v1.PoolPolicy) int {
		return cmp.Or(cmp.Compare(specificity(b), specificity(a)),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return selecting
}

// Governing returns the policy of a pool. Without one, it is empty and has no name.
func Governing(policies []v1.PoolPolicy, cluster fleet.Key, pool *fleet.Pool) *v1.PoolPolicy {
	if selecting := Selecting(policies, cluster, pool); len(selecting) > 0 {
		return selecting[0]
	}
	return &v1.PoolPolicy{}
}

func selects(p *v1.PoolPolicy, cluster fleet.Key, pool *fleet.Pool) bool {
	switch {
	case p.Namespace != cluster.Namespace, p.DeletionTimestamp != nil,
		p.Spec.Cluster != "" && p.Spec.Cluster != cluster.Name,
		len(p.Spec.Pools) > 0 && !slices.Contains(p.Spec.Pools, pool.Name):
		return false
	case p.Spec.PoolSelector == nil:
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(p.Spec.PoolSelector)
	return err == nil && selector.Matches(labels.Set(pool.Labels))
}

// Dedicated reports whether a policy is for one pool of one cluster.
func Dedicated(p *v1.PoolPolicy) bool { return len(p.Spec.Pools) == 1 && p.Spec.Cluster != "" }

func specificity(p *v1.PoolPolicy) int {
	rank := 0
	if Dedicated(p) {
		rank += 8
	}
	if len(p.Spec.Pools) > 0 {
		rank += 4
	}
	if p.Spec.PoolSelector != nil {
		rank += 2
	}
	if p.Spec.Cluster != "" {
		rank++
	}
	return rank
}

// Annotations returns what a policy puts on its pools' machines.
func Annotations(p *v1.PoolPolicy) fleet.PolicyAnnotations {
	enabled := p.Spec.Drain.Enabled
	if enabled == nil {
		return fleet.PolicyAnnotations{}
	}
	return fleet.PolicyAnnotations{Hook: *enabled && ptr.Deref(p.Spec.Adopt, true), NoDrain: !*enabled}
}

// AnnotationsIn is Annotations, as far as the cluster's platform can do it.
func AnnotationsIn(c *fleet.Cluster, p *v1.PoolPolicy) fleet.PolicyAnnotations {
	want := Annotations(p)
	return fleet.PolicyAnnotations{Hook: want.Hook && c.AdoptDeletions.Supported(), NoDrain: want.NoDrain && c.SkipDrain.Supported()}
}

// Unscalable says why the autoscaler cannot have a pool, whatever its policy asks. It is empty if it can.
func Unscalable(p *v1.PoolPolicy, pool *fleet.Pool) string {
	switch _, highest := Bounds(p, pool); {
	case !pool.Change.Supported():
		return pool.Change.Reason()
	case !pool.Size.Supported():
		return pool.Size.Reason()
	case fleet.IsControlPlaneOrEtcd(pool.Roles):
		return "pool " + pool.Name + " runs etcd or the control plane"
	case highest == nil:
		return "pool " + pool.Name + " has no maximum size"
	}
	return ""
}

// Autoscaled reports whether the autoscaler manages a pool.
func Autoscaled(p *v1.PoolPolicy, pool *fleet.Pool) bool {
	return ptr.Deref(p.Spec.Autoscale, false) && Unscalable(p, pool) == ""
}

// Protects reports whether a removal, or the policy of a machine's pool, turns a protection on.
func Protects(spec *v1.NodeRemovalSpec, p *v1.PoolPolicy, what v1.Protection) bool {
	return slices.Contains(spec.Protect, what) || slices.Contains(p.Spec.Protect, what)
}

// Checks returns those of a policy, unless they are waived.
func Checks(p *v1.PoolPolicy, waived []v1.Guard) []v1.Check {
	if slices.Contains(waived, v1.GuardChecks) {
		return nil
	}
	return p.Spec.Checks
}

// MaxParallel is nil for no limit. Checks are for what must hold between machines, so they make the default 1.
func MaxParallel(p *v1.PoolPolicy, waived []v1.Guard) *int32 {
	if p.Spec.MaxParallel == nil && len(Checks(p, waived)) > 0 {
		return new(int32(1))
	}
	return p.Spec.MaxParallel
}
