package operator

import (
	"context"

	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/management"
	"github.com/nodeshed/nodeshed/internal/notify"
	"github.com/nodeshed/nodeshed/internal/shard"
)

// notices is nil without a webhook, so that no record carries messages that nobody sends.
func (o Options) notices() *audit.Notices {
	if o.NotifySecret == "" {
		return nil
	}
	return &audit.Notices{BlockedAfter: o.NotifyAfter}
}

// addNotifier has the leader send the notices of removals. The caller passes each version of a rotation to observe.
func (o Options) addNotifier(mgr ctrl.Manager, conn *management.Conn, served shard.Shard) (observe func(client.Object), err error) {
	if o.NotifySecret == "" {
		return func(client.Object) {}, nil
	}
	n := &notify.Notifier{Client: conn, Secret: client.ObjectKey{Namespace: o.LeaseNamespace, Name: o.NotifySecret}, Log: o.Logger.WithName("notify"),
		Serves: func(ctx context.Context, record client.Object) bool {
			rotation, ok := record.(*v1.NodeRotation)
			if !ok {
				return served.Owns(record.(*v1.NodeRemoval))
			}
			// In doubt it is sent, since a receiver can tell a repeat by its ID.
			cluster, _ := conn.Fleet.Cluster(ctx, fleet.Key{Namespace: rotation.Namespace, Name: rotation.Spec.Cluster}, true)
			return cluster == nil || cluster.In(o.Selector)
		}}
	return n.Observe, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		informer, err := mgr.GetCache().GetInformer(ctx, &v1.NodeRemoval{})
		if err != nil {
			return err
		}
		if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc:    func(obj any) { n.Observe(obj.(client.Object)) },
			UpdateFunc: func(_, obj any) { n.Observe(obj.(client.Object)) },
		}); err != nil {
			return err
		}
		n.Run(ctx)
		return nil
	}))
}
