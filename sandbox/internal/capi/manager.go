// Package capi runs Cluster API's own controllers and webhooks, and turns a
// fleet file into its objects.
package capi

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	clusterv1beta1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/core/reconcilers/cluster"
	"sigs.k8s.io/cluster-api/core/reconcilers/machine"
	"sigs.k8s.io/cluster-api/core/reconcilers/machinedeployment"
	"sigs.k8s.io/cluster-api/core/reconcilers/machinehealthcheck"
	"sigs.k8s.io/cluster-api/core/reconcilers/machineset"
	"sigs.k8s.io/cluster-api/core/setup"
	"sigs.k8s.io/cluster-api/core/webhooks/admission"
	"sigs.k8s.io/cluster-api/core/webhooks/conversion"
	"sigs.k8s.io/cluster-api/util/index"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
)

const managerName = "cluster-api-controller-manager"

// Scheme knows Kubernetes, Cluster API and the cloud.
func Scheme() *runtime.Scheme {
	s := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme,
		clusterv1beta1.AddToScheme, clusterv1.AddToScheme, cloud.AddToScheme)
	utilruntime.Must(builder.AddToScheme(s))
	return s
}

// NewManagerCommand is the component that runs Cluster API. Upstream's main
// package cannot be imported, so this wires the same parts.
func NewManagerCommand() *cobra.Command {
	var kubeconfig string
	hooks := webhook.Options{Host: "127.0.0.1"}
	cmd := &cobra.Command{Use: "cluster-api", RunE: func(cmd *cobra.Command, _ []string) error {
		return runManager(cmd.Context(), kubeconfig, hooks)
	}}
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", "", "")
	cmd.Flags().StringVar(&hooks.CertDir, "cert-dir", "", "")
	cmd.Flags().IntVar(&hooks.Port, "webhook-port", 0, "")
	return cmd
}

func runManager(ctx context.Context, kubeconfig string, hooks webhook.Options) error {
	ctrl.SetLogger(klog.Background())
	cfg, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	cfg.QPS, cfg.UserAgent = -1, managerName
	scheme := Scheme()
	mgr, err := ctrl.NewManager(cfg, ctrl.Options{
		Scheme:        scheme,
		Metrics:       metricsserver.Options{BindAddress: "0"},
		Cache:         setup.ManagerCacheOptions(scheme, managerName, "", 10*time.Minute),
		Client:        setup.ManagerClientOptions(),
		WebhookServer: webhook.NewServer(hooks),
	})
	if err != nil {
		return err
	}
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
	conversion.SetAPIVersionGetter(func(_ context.Context, gk schema.GroupKind) (string, error) {
		return gk.WithVersion(cloud.GroupVersion.Version).GroupVersion().String(), nil
	})

	c, live := mgr.GetClient(), mgr.GetAPIReader()
	if err := errors.Join(
		index.AddDefaultIndexes(ctx, mgr),
		(&cluster.Reconciler{Client: c, APIReader: live, ClusterCache: clusters, RemoteConnectionGracePeriod: 50 * time.Second}).SetupWithManager(ctx, mgr, workers),
		(&machine.Reconciler{Client: c, APIReader: live, ClusterCache: clusters, RemoteConditionsGracePeriod: 5 * time.Minute}).SetupWithManager(ctx, mgr, workers),
		(&machineset.Reconciler{Client: c, APIReader: live, ClusterCache: clusters}).SetupWithManager(ctx, mgr, workers),
		(&machinedeployment.Reconciler{Client: c, APIReader: live}).SetupWithManager(ctx, mgr, workers),
		(&machinehealthcheck.Reconciler{Client: c, ClusterCache: clusters}).SetupWithManager(ctx, mgr, workers),
		(&admission.Cluster{Client: c, ClusterCacheReader: clusters}).SetupWebhookWithManager(mgr),
		(&admission.ClusterClass{Client: c}).SetupWebhookWithManager(mgr),
		(&admission.Machine{}).SetupWebhookWithManager(mgr),
		(&admission.MachineSet{}).SetupWebhookWithManager(mgr),
		(&admission.MachineDeployment{}).SetupWebhookWithManager(mgr),
		(&admission.MachineDrainRule{}).SetupWebhookWithManager(mgr),
		(&admission.MachineHealthCheck{}).SetupWebhookWithManager(mgr),
		(&admission.MachinePool{}).SetupWebhookWithManager(mgr),
	); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
