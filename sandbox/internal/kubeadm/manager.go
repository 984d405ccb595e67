// Package kubeadm runs Cluster API's own KubeadmControlPlane controller, and
// simulates the bootstrap provider and the etcd members that it talks to.
package kubeadm

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	bootstrapadmission "sigs.k8s.io/cluster-api/bootstrap/kubeadm/webhooks/admission"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/controlplane/kubeadm/reconcilers/kubeadmcontrolplane"
	"sigs.k8s.io/cluster-api/controlplane/kubeadm/setup"
	"sigs.k8s.io/cluster-api/controlplane/kubeadm/webhooks/admission"
	"sigs.k8s.io/cluster-api/controlplane/kubeadm/webhooks/conversion"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
)

const managerName = "cluster-api-kubeadm-control-plane-manager"

// NewManagerCommand is the component that runs the controller, and the webhooks of both kubeadm providers.
func NewManagerCommand() *cobra.Command {
	return capi.NewComponent("kubeadm", managerName, func(scheme *runtime.Scheme) (cache.Options, client.Options) {
		return setup.ManagerCacheOptions(scheme, managerName, "", capi.SyncPeriod), setup.ManagerClientOptions()
	}, addController)
}

func addController(ctx context.Context, mgr ctrl.Manager) error {
	secrets, err := setup.CreateSecretCachingClient(mgr)
	if err != nil {
		return err
	}
	workers := controller.Options{MaxConcurrentReconciles: 20}
	clusters, err := clustercache.SetupWithManager(ctx, mgr, clustercache.Options{
		SecretClient: secrets,
		Cache:        setup.ClusterCacheCacheOptions(),
		Client:       setup.ClusterCacheClientOptions(managerName, 20, 30),
		// Other clusters would each cost a connection and a probe for nothing.
		ClusterFilter: func(c *clusterv1.Cluster) bool { return c.Spec.ControlPlaneRef.Kind == kind },
	}, workers)
	if err != nil {
		return err
	}
	conversion.SetAPIVersionGetter(capi.APIVersionOf)
	return errors.Join(
		(&kubeadmcontrolplane.Reconciler{
			Client: mgr.GetClient(), APIReader: mgr.GetAPIReader(), SecretCachingClient: secrets, ClusterCache: clusters,
			EtcdDialTimeout: 10 * time.Second, EtcdCallTimeout: 15 * time.Second, EtcdLogger: zap.NewNop(),
			RemoteConditionsGracePeriod: 5 * time.Minute,
		}).SetupWithManager(ctx, mgr, workers),
		(&admission.KubeadmControlPlane{}).SetupWebhookWithManager(mgr),
		(&admission.KubeadmControlPlaneTemplate{}).SetupWebhookWithManager(mgr),
		(&admission.ScaleValidator{Client: mgr.GetClient()}).SetupWebhookWithManager(mgr),
		(&bootstrapadmission.KubeadmConfig{}).SetupWebhookWithManager(mgr),
		(&bootstrapadmission.KubeadmConfigTemplate{}).SetupWebhookWithManager(mgr),
	)
}
