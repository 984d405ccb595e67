package audit

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
)

// Change returns the record of a change to something, which the API server names.
func Change(cluster fleet.Key, action v1.ChangeAction, subject string) *v1.ClusterChange {
	return &v1.ClusterChange{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, GenerateName: fleet.Slug(string(action), subject) + "-"},
		Spec: v1.ClusterChangeSpec{Cluster: cluster.Name, Action: action, ExpireAfter: &metav1.Duration{Duration: DefaultRetention}}}
}

// Growth returns the record of a pool's scale-up.
func Growth(cluster fleet.Key, pool *fleet.Pool, by int32, reason string) *v1.ClusterChange {
	c := Change(cluster, v1.ChangeGrow, pool.Name)
	c.Spec.Pools, c.Spec.Reason, c.Spec.Done = []string{pool.Name}, reason, fmt.Sprintf("grew pool %s from %d to %d", pool.Name, pool.Desired, pool.Desired+by)
	return c
}

// PolicyEdit returns the record of a policy's current generation.
func PolicyEdit(p *v1.PoolPolicy) *v1.ClusterChange {
	verb, seen := "changed", p.Status.ObservedGeneration
	if seen == 0 {
		verb = "created"
	}
	c := policyChange(p, fmt.Sprint(p.Generation), strings.TrimSuffix(verb+" PoolPolicy "+p.Name+": "+strings.Join(Changes(p.Status.Recorded, Encode(p.Spec)), ", "), ": "))
	c.Spec.RequestedBy = text.Clip(ChangedBy(p), 253)
	if p.Generation > seen+1 {
		c.Spec.Reason = fmt.Sprintf("the operator saw %d writes as one, and knows the author of the last only", p.Generation-seen)
	}
	return c
}

// PolicyDeletion returns the record of a policy's deletion. Whoever creates it first is its requester.
func PolicyDeletion(p *v1.PoolPolicy) *v1.ClusterChange {
	return policyChange(p, "deleted", "deleted PoolPolicy "+p.Name)
}

// policyChange takes its name from the policy, so that there is only ever one of each.
func policyChange(p *v1.PoolPolicy, suffix, done string) *v1.ClusterChange {
	c := Change(fleet.Key{Namespace: p.Namespace, Name: p.Spec.Cluster}, v1.ChangePolicy, p.Name)
	c.Name, c.GenerateName = fmt.Sprintf("%s%.8s-%s", c.GenerateName, p.UID, suffix), ""
	c.Spec.Pools, c.Spec.Done = p.Spec.Pools, text.Clip(done, 4000)
	return c
}
