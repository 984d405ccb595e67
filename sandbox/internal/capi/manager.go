// Package capi runs Cluster API's own controllers and webhooks, and turns a
// fleet file into its objects.
package capi

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/core/reconcilers/cluster"
	"sigs.k8s.io/cluster-api/core/reconcilers/clusterclass"
	"sigs.k8s.io/cluster-api/core/reconcilers/machine"
	"sigs.k8s.io/cluster-api/core/reconcilers/machinedeployment"
	"sigs.k8s.io/cluster-api/core/reconcilers/machinehealthcheck"
	"sigs.k8s.io/cluster-api/core/reconcilers/machinepool"
	"sigs.k8s.io/cluster-api/core/reconcilers/machineset"
	topologycluster "sigs.k8s.io/cluster-api/core/reconcilers/topology/cluster"
	topologydeployment "sigs.k8s.io/cluster-api/core/reconcilers/topology/machinedeployment"
	topologyset "sigs.k8s.io/cluster-api/core/reconcilers/topology/machineset"
	"sigs.k8s.io/cluster-api/core/setup"
	"sigs.k8s.io/cluster-api/core/webhooks/admission"
	"sigs.k8s.io/cluster-api/core/webhooks/conversion"
	"sigs.k8s.io/cluster-api/util/index"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
)

const managerName = "cluster-api-controller-manager"

// NewManagerCommand is the component that runs Cluster API. Upstream's main
// package cannot be imported, so this wires the same parts.
func NewManagerCommand() *cobra.Command {
	return NewComponent("cluster-api", managerName, func(scheme *runtime.Scheme) (cache.Options, client.Options) {
		return setup.ManagerCacheOptions(scheme, managerName, "", SyncPeriod), setup.ManagerClientOptions()
	}, addControllers)
}

func addControllers(ctx context.Context, mgr ctrl.Manager) error {
	secrets, err := setup.CreateSecretCachingClient(mgr)
	if err != nil {
		return err
	}
	workers := controller.Options{MaxConcurrentReconciles: 50}
	clusters, err := clustercache.SetupWithManager(ctx, mgr, clustercache.Options{
		SecretClient: secrets,
		Cache:        setup.ClusterCacheCacheOptions(),
		// Upstream's default rate, since its drain is one of the benchmark's peers.
		Client: setup.ClusterCacheClientOptions(managerName, 20, 30),
	}, workers)
	if err != nil {
		return err
	}
	conversion.SetAPIVersionGetter(APIVersionOf)

	c, live := mgr.GetClient(), mgr.GetAPIReader()
	return errors.Join(
		index.AddDefaultIndexes(ctx, mgr),
		(&cluster.Reconciler{Client: unhurried{c}, APIReader: live, ClusterCache: clusters, RemoteConnectionGracePeriod: 50 * time.Second}).SetupWithManager(ctx, mgr, workers),
		(&machine.Reconciler{Client: c, APIReader: live, ClusterCache: clusters, RemoteConditionsGracePeriod: 5 * time.Minute}).SetupWithManager(ctx, mgr, workers),
		(&machineset.Reconciler{Client: c, APIReader: live, ClusterCache: clusters}).SetupWithManager(ctx, mgr, workers),
		(&machinedeployment.Reconciler{Client: c, APIReader: live}).SetupWithManager(ctx, mgr, workers),
		(&machinehealthcheck.Reconciler{Client: c, ClusterCache: clusters}).SetupWithManager(ctx, mgr, workers),
		(&machinepool.Reconciler{Client: c, APIReader: live, ClusterCache: clusters}).SetupWithManager(ctx, mgr, workers),
		(&clusterclass.Reconciler{Client: c}).SetupWithManager(ctx, mgr, workers),
		(&topologycluster.Reconciler{Client: c, APIReader: live, ClusterCache: clusters}).SetupWithManager(ctx, mgr, workers),
		(&topologydeployment.Reconciler{Client: c, APIReader: live}).SetupWithManager(ctx, mgr, workers),
		(&topologyset.Reconciler{Client: c, APIReader: live}).SetupWithManager(ctx, mgr, workers),
		(&admission.Cluster{Client: c, ClusterCacheReader: clusters}).SetupWebhookWithManager(mgr),
		(&admission.ClusterClass{Client: c}).SetupWebhookWithManager(mgr),
		(&admission.ExtensionConfig{}).SetupWebhookWithManager(mgr),
		(&admission.Machine{}).SetupWebhookWithManager(mgr),
		(&admission.MachineSet{}).SetupWebhookWithManager(mgr),
		(&admission.MachineDeployment{}).SetupWebhookWithManager(mgr),
		(&admission.MachineDrainRule{}).SetupWebhookWithManager(mgr),
		(&admission.MachineHealthCheck{}).SetupWebhookWithManager(mgr),
		(&admission.MachinePool{}).SetupWebhookWithManager(mgr),
	)
}
