package karpenter

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"os"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/nodeoverlay"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloudapi"
)

// Component is the name of Karpenter's process.
const Component = "karpenter"

// NewCommand is the component that runs one cluster's Karpenter. Upstream's own
// operator would listen on every interface, so this wires its controllers to a manager that listens nowhere.
func NewCommand() *cobra.Command {
	var kubeconfig, credentials string
	cmd := &cobra.Command{Use: Component, RunE: func(*cobra.Command, []string) error {
		var api cloudapi.Endpoint
		data, err := os.ReadFile(credentials)
		if err := errors.Join(err, json.Unmarshal(data, &api)); err != nil {
			return err
		}
		return run(kubeconfig, api)
	}}
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", "", "the cluster")
	cmd.Flags().StringVar(&credentials, "cloud", "", "a file with the cloud's address and token")
	return cmd
}

func run(kubeconfig string, api cloudapi.Endpoint) error {
	ctrl.SetLogger(klog.Background())
	settings, flags := &options.Options{}, &options.FlagSet{FlagSet: flag.NewFlagSet(Component, flag.ContinueOnError)}
	settings.AddFlags(flags)
	if err := settings.Parse(flags, "--feature-gates=StaticCapacity=true", "--disable-cluster-state-observability=true"); err != nil {
		return err
	}
	ctx := settings.ToContext(context.Background())
	cfg, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	// Upstream's default rate, since its drain is one of the benchmark's peers.
	cfg.QPS, cfg.Burst, cfg.UserAgent = float32(settings.KubeClientQPS), settings.KubeClientBurst, Component
	mgr, err := ctrl.NewManager(cfg, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}, BaseContext: func() context.Context { return ctx }})
	if err != nil {
		return err
	}
	if err := addIndexes(ctx, mgr.GetFieldIndexer()); err != nil {
		return err
	}
	c, vms := mgr.GetClient(), provider{classes: mgr.GetClient(), cloud: api}
	recorder := events.NewRecorder(mgr.GetEventRecorderFor(Component)) //nolint:staticcheck // Karpenter takes no other kind
	for _, controller := range controllers.NewControllers(ctx, mgr, clock.RealClock{}, c, recorder, vms, vms,
		state.NewCluster(clock.RealClock{}, c, vms), nodeoverlay.NewInstanceTypeStore()) {
		if err := controller.Register(ctx, mgr); err != nil {
			return err
		}
	}
	return mgr.Start(ctx)
}

// addIndexes adds the fields by which Karpenter's controllers list.
func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	errs := []error{
		index(ctx, indexer, &corev1.Pod{}, "spec.nodeName", func(p *corev1.Pod) string { return p.Spec.NodeName }),
		index(ctx, indexer, &corev1.Node{}, "spec.providerID", func(n *corev1.Node) string { return n.Spec.ProviderID }),
		index(ctx, indexer, &storagev1.VolumeAttachment{}, "spec.nodeName", func(a *storagev1.VolumeAttachment) string { return a.Spec.NodeName }),
		index(ctx, indexer, &karpv1.NodeClaim{}, "status.providerID", func(c *karpv1.NodeClaim) string { return c.Status.ProviderID }),
	}
	for field, of := range map[string]func(*karpv1.NodeClassReference) string{
		"group": func(r *karpv1.NodeClassReference) string { return r.Group },
		"kind":  func(r *karpv1.NodeClassReference) string { return r.Kind },
		"name":  func(r *karpv1.NodeClassReference) string { return r.Name },
	} {
		errs = append(errs,
			index(ctx, indexer, &karpv1.NodeClaim{}, "spec.nodeClassRef."+field, func(c *karpv1.NodeClaim) string { return of(c.Spec.NodeClassRef) }),
			index(ctx, indexer, &karpv1.NodePool{}, "spec.template.spec.nodeClassRef."+field, func(p *karpv1.NodePool) string { return of(p.Spec.Template.Spec.NodeClassRef) }))
	}
	return errors.Join(errs...)
}

func index[T client.Object](ctx context.Context, indexer client.FieldIndexer, example T, field string, value func(T) string) error {
	return indexer.IndexField(ctx, example, field, func(obj client.Object) []string { return []string{value(obj.(T))} })
}
