package change

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/retry"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// uncordon checks every node before it changes one. cluster is nil if there is none of that name.
func (r *Reconciler) uncordon(ctx context.Context, c *v1.ClusterChange, cluster *fleet.Cluster) (done string, refusal *v1.Refusal, err error) {
	machines, refusal, err := r.review(ctx, c, cluster)
	if refusal != nil || err != nil {
		return "", refusal, err
	}
	api, err := workload.Dial(ctx, func(ctx context.Context) (*rest.Config, error) { return r.Configure(ctx, cluster) })
	if err != nil {
		return "", nil, fmt.Errorf("the operator cannot reach cluster %s: %w", cluster.Name, err)
	}
	nodes, names := make([]*corev1.Node, len(machines)), make([]string, len(machines))
	for i, m := range machines {
		if m.Node == "" {
			return "", nil, fmt.Errorf("machine %s has no node", m.Name)
		}
		if nodes[i], err = api.CoreV1().Nodes().Get(ctx, m.Node, metav1.GetOptions{}); err != nil {
			return "", nil, fmt.Errorf("reading node %s: %w", m.Node, err)
		}
		names[i] = m.Node
		if !workload.Belongs(nodes[i], m.MachineRef) {
			return "", &v1.Refusal{Guard: v1.GuardNodeConflict, Message: fmt.Sprintf("node %s is not the VM of machine %s", m.Node, m.Name)}, nil
		}
	}
	for i, m := range machines {
		if err := retry.OnConflict(func() error { return drain.Uncordon(ctx, api, m.Node) }); err != nil {
			return "", nil, fmt.Errorf("uncordoning %s, after %s: %w", m.Node, text.Count(i, "other"), err)
		}
		// If these fail, the maintenance controller ends it at its next look.
		if m.Maintenance != nil && drain.EndMaintenance(ctx, api, nodes[i]) == nil {
			_ = cluster.Driver.SetMaintenance(ctx, cluster.Key, m.MachineRef, m.Maintenance, nil)
		}
	}
	return "uncordoned " + text.List(names), nil, nil
}

func (r *Reconciler) review(ctx context.Context, c *v1.ClusterChange, cluster *fleet.Cluster) ([]*fleet.Machine, *v1.Refusal, error) {
	switch {
	case time.Since(c.CreationTimestamp.Time) > acceptWithin:
		return nil, &v1.Refusal{Guard: v1.GuardExpired, Message: "no operator took it up within " + text.Duration(acceptWithin) + "; ask again if it is still wanted"}, nil
	case cluster == nil:
		return nil, &v1.Refusal{Guard: v1.GuardUnknownTarget, Message: fmt.Sprintf("namespace %s has no cluster named %q", c.Namespace, c.Spec.Cluster)}, nil
	}
	machines, err := plan.Targets(cluster, &v1.NodeRemovalSpec{Action: v1.ActionDrain, Targets: c.Spec.Targets}, nil)
	if err != nil {
		return nil, &v1.Refusal{Guard: v1.GuardUnknownTarget, Message: err.Error()}, nil
	}
	var policies v1.PoolPolicyList
	if err := r.Live.List(ctx, &policies, client.InNamespace(c.Namespace)); err != nil {
		return nil, nil, err
	}
	needs := policy.Request{Action: v1.ActionDrain, Machines: machines}.Needs(policies.Items, cluster)
	answers, err := audit.Authorize(ctx, r.Live, c.Namespace, audit.SignersOf(c.Spec.Authors, 0, c.Generation), needs)
	if err != nil {
		return nil, nil, err
	}
	if why := answers.Denial(needs); why != "" {
		return nil, &v1.Refusal{Guard: v1.GuardRestricted, Message: why}, nil
	}
	removals, err := r.Store.List(ctx, c.Namespace, true)
	return machines, plan.RefuseUncordon(plan.Reservations(removals, cluster.Key), machines), err
}
