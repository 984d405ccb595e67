package poolpolicy

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/check"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/window"
)

// report records which pools a policy selects, and who wins those that another selects too.
func (r *Reconciler) report(ctx context.Context, p *v1.PoolPolicy, all []v1.PoolPolicy, clusters []*fleet.Cluster) error {
	next := p.DeepCopy()
	status := &next.Status
	status.ObservedGeneration, status.Pools, status.Recorded = p.Generation, nil, audit.Encode(p.Spec)
	var governed, contested, limits []string
	for _, c := range clusters {
		for _, pool := range c.Pools {
			selecting := policy.Selecting(all, c.Key, pool)
			if !slices.Contains(selecting, p) {
				continue
			}
			name, winner := c.Name+"/"+pool.Name, selecting[0]
			status.Pools = append(status.Pools, v1.SelectedPool{Cluster: c.Name, Name: pool.Name, GovernedBy: winner.Name})
			if winner == p {
				governed, limits = append(governed, name), append(limits, limitsOn(p, c, pool)...)
			}
			if len(selecting) > 1 {
				contested = append(contested, fmt.Sprintf("pool %s: %s wins over %s", name, winner.Name, selecting[1].Name))
			}
		}
	}

	set := func(kind string, is metav1.ConditionStatus, reason, message string) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: kind, Status: is, Reason: reason, Message: text.Clip(message, 1024), ObservedGeneration: p.Generation})
	}
	_, badWindow := window.Compile(p.Spec.Windows)
	invalid := cmp.Or(check.Validate(p.Spec.Checks), badWindow)
	switch _, err := metav1.LabelSelectorAsSelector(p.Spec.PoolSelector); {
	case err != nil:
		set(v1.ConditionReady, metav1.ConditionFalse, "BadSelector", "spec.poolSelector: "+err.Error())
	case invalid != nil:
		set(v1.ConditionReady, metav1.ConditionFalse, "Invalid", "spec."+invalid.Error())
	case len(governed) > 0:
		set(v1.ConditionReady, metav1.ConditionTrue, "InForce", "governs "+text.List(governed))
	case len(status.Pools) > 0:
		set(v1.ConditionReady, metav1.ConditionFalse, "Overruled", "other policies govern all the pools that it selects")
	default:
		set(v1.ConditionReady, metav1.ConditionFalse, "NoPools", "selects no pool")
	}
	if len(contested) > 0 {
		set(v1.ConditionConflict, metav1.ConditionTrue, "SharedPools", text.List(contested)+" (the more specific policy wins, then the older)")
	} else {
		set(v1.ConditionConflict, metav1.ConditionFalse, "NoOverlap", "")
	}
	if slices.Sort(limits); len(limits) > 0 {
		set(v1.ConditionLimited, metav1.ConditionTrue, "NoEffect", text.List(slices.Compact(limits)))
	} else {
		meta.RemoveStatusCondition(&status.Conditions, v1.ConditionLimited)
	}
	if equality.Semantic.DeepEqual(&p.Status, status) {
		return nil
	}
	return client.IgnoreNotFound(r.live.Status().Update(ctx, next))
}

// limitsOn says which of a policy's settings have no effect on a pool.
func limitsOn(p *v1.PoolPolicy, c *fleet.Cluster, pool *fleet.Pool) (limits []string) {
	if policy.Annotations(p) != policy.AnnotationsIn(c, p) {
		limits = append(limits, c.AdoptDeletions.Reason())
	}
	if why := policy.Unscalable(p, pool); why != "" && ptr.Deref(p.Spec.Autoscale, false) {
		limits = append(limits, "not autoscaled: "+why)
	}
	return append(limits, policy.Overruled(p, pool)...)
}
