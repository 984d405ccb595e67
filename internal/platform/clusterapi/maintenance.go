package clusterapi

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// skipRemediation has every MachineHealthCheck pass a machine over. Cluster API ignores the value.
var skipRemediation = crd.Shield{Key: "cluster.x-k8s.io/skip-remediation", Value: "nodeshed"}

// SetMaintenance implements fleet.Maintainer.
func (p *Platform) SetMaintenance(ctx context.Context, cluster fleet.Key, ref v1.MachineRef, from, to *v1.Maintenance) error {
	core, err := p.core.API(ctx)
	if err != nil {
		return err
	}
	m := &Machine{}
	if found, err := crd.Get(ctx, core, cluster.Namespace, ref.Name, ref.UID, m); !found {
		return err
	}
	return client.IgnoreNotFound(crd.Patch(ctx, core, m, crd.Maintain(m, skipRemediation, from, to)...))
}
