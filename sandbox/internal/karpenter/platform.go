// Package karpenter runs Karpenter's own controllers over the sandbox's cloud, and turns a fleet file's pools into NodePools.
package karpenter

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/karpenter/pkg/apis"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

// Install applies Karpenter's CRDs and the node class's.
func Install(ctx context.Context, c client.Client) error {
	class := kube.SchemalessCRD(nodeClassKind)
	class.Spec.Scope = apiextensionsv1.ClusterScoped
	crds := []*apiextensionsv1.CustomResourceDefinition{class}
	for _, crd := range apis.CRDs {
		crds = append(crds, crd.DeepCopy())
	}
	return kube.Define(ctx, c, crds...)
}

// Platform applies clusters of the kind Karpenter. Its client is the cluster's own, with client-go's scheme.
type Platform struct{ Client client.Client }

// Create makes the pools.
func (k Platform) Create(ctx context.Context, c fleetfile.Cluster) error { return k.Update(ctx, c) }

// Update gives each listed pool its class and its NodePool.
func (k Platform) Update(ctx context.Context, c fleetfile.Cluster) error {
	for _, p := range c.Pools {
		// The class is named after its content, so a changed VM makes the pool's nodes drift.
		class := &SandboxNode{Spec: capi.VM(p)}
		class.Name = cloud.Suffixed(p.Name, fmt.Sprintf("%08x", crc32.ChecksumIEEE(fmt.Append(nil, class.Spec))))
		class.StatusConditions().SetTrue(status.ConditionReady)
		if err := kube.Ensure(ctx, k.Client, class); err != nil {
			return err
		}
		if err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: p.Name}}
			_, err := controllerutil.CreateOrUpdate(ctx, k.Client, pool, func() error {
				describe(pool, c, p, class.Name)
				return nil
			})
			return err
		}); err != nil {
			return fmt.Errorf("pool %q: %w", p.Name, err)
		}
	}
	return nil
}

func describe(pool *karpv1.NodePool, c fleetfile.Cluster, p fleetfile.Pool, class string) {
	template := &pool.Spec.Template
	template.Labels = map[string]string{cloud.ClusterLabel: c.Name, cloud.PoolLabel: p.Name}
	template.Spec.NodeClassRef = &karpv1.NodeClassReference{Group: nodeClassKind.Group, Kind: nodeClassKind.Kind, Name: class}
	template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{}
	template.Spec.ExpireAfter = karpv1.MustParseNillableDuration("720h")
	pool.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration("0s")
	if p.NodeBudget != "" {
		pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: p.NodeBudget}}
	}
	if p.Dynamic {
		// Without it, the pool would take any Pending pod of the cluster.
		template.Spec.Taints = []corev1.Taint{{Key: cloud.PoolLabel, Value: p.Name, Effect: corev1.TaintEffectNoSchedule}}
	} else {
		pool.Spec.Replicas = new(int64(p.Replicas))
	}
}

// PoolReady returns nil once Karpenter has accepted the pool, and counts its nodes.
func (k Platform) PoolReady(ctx context.Context, _ fleetfile.Cluster, p fleetfile.Pool) error {
	var pool karpv1.NodePool
	var claims karpv1.NodeClaimList
	if err := errors.Join(k.Client.Get(ctx, client.ObjectKey{Name: p.Name}, &pool),
		k.Client.List(ctx, &claims, client.MatchingLabels{karpv1.NodePoolLabelKey: p.Name})); err != nil {
		return err
	}
	if !pool.StatusConditions().Root().IsTrue() {
		return errors.New("its NodePool is not ready")
	}
	var ready int32
	for i := range claims.Items {
		if claims.Items[i].StatusConditions().Root().IsTrue() {
			ready++
		}
	}
	return capi.Enough(p, new(min(ready, int32(ptr.Deref(pool.Status.Nodes, 0)))))
}
