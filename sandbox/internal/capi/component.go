package capi

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	bootstrapv1beta1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1beta1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1beta1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	runtimev1alpha1 "sigs.k8s.io/cluster-api/api/runtime/v1alpha1"
	runtimev1 "sigs.k8s.io/cluster-api/api/runtime/v1beta2"
	"sigs.k8s.io/cluster-api/feature"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
)

// SyncPeriod is upstream's default for all its managers.
const SyncPeriod = 10 * time.Minute

// Scheme knows Kubernetes, Cluster API with its kubeadm providers, and the cloud.
func Scheme() *runtime.Scheme {
	s := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme,
		clusterv1beta1.AddToScheme, clusterv1.AddToScheme, bootstrapv1beta1.AddToScheme, bootstrapv1.AddToScheme,
		controlplanev1beta1.AddToScheme, controlplanev1.AddToScheme, runtimev1alpha1.AddToScheme, runtimev1.AddToScheme, cloud.AddToScheme)
	utilruntime.Must(builder.AddToScheme(s))
	return s
}

// APIVersionOf gives conversion to v1beta1 the version that a reference lacks.
func APIVersionOf(_ context.Context, kind schema.GroupKind) (string, error) {
	if kind == cloud.CustomMachineKind.GroupKind() {
		return cloud.CustomMachineKind.GroupVersion().String(), nil
	}
	return kind.WithVersion(clusterv1.GroupVersion.Version).GroupVersion().String(), nil
}

// NewComponent is a command that runs one of upstream's managers, with ClusterClasses turned on.
func NewComponent(name, userAgent string, options func(*runtime.Scheme) (cache.Options, client.Options), add func(context.Context, ctrl.Manager) error) *cobra.Command {
	var kubeconfig string
	hooks := webhook.Options{Host: "127.0.0.1"}
	cmd := &cobra.Command{Use: name, RunE: func(cmd *cobra.Command, _ []string) error {
		ctrl.SetLogger(klog.Background())
		if err := feature.MutableGates.SetFromMap(map[string]bool{string(feature.ClusterTopology): true}); err != nil {
			return err
		}
		cfg, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
		if err != nil {
			return err
		}
		cfg.QPS, cfg.UserAgent = -1, userAgent
		opts := ctrl.Options{Scheme: Scheme(), Metrics: metricsserver.Options{BindAddress: "0"}, WebhookServer: webhook.NewServer(hooks)}
		opts.Cache, opts.Client = options(opts.Scheme)
		mgr, err := ctrl.NewManager(cfg, opts)
		if err != nil {
			return err
		}
		if err := add(cmd.Context(), mgr); err != nil {
			return err
		}
		return mgr.Start(cmd.Context())
	}}
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", "", "")
	cmd.Flags().StringVar(&hooks.CertDir, "cert-dir", "", "")
	cmd.Flags().IntVar(&hooks.Port, "webhook-port", 0, "")
	return cmd
}
