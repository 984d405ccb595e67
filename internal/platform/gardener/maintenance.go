package gardener

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// preserved keeps MCM from deleting a machine that has failed its health check, until the pool's machinePreserveTimeout.
var preserved = crd.Shield{Key: "node.machine.sapcloud.io/preserve", Value: "when-failed"}

// SetMaintenance implements fleet.Maintainer.
func (p *Platform) SetMaintenance(ctx context.Context, cluster fleet.Key, ref v1.MachineRef, from, to *v1.Maintenance) error {
	api, err := p.machines.API(ctx)
	if err != nil {
		return err
	}
	m := &Machine{}
	if found, err := crd.Get(ctx, api, cluster.Namespace, ref.Name, ref.UID, m); !found {
		return err
	}
	return client.IgnoreNotFound(crd.Patch(ctx, api, m, crd.Maintain(m, preserved, from, to)...))
}
