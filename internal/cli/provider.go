package cli

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeshed/nodeshed/internal/autoscaler"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/operator"
	"github.com/nodeshed/nodeshed/internal/plan"
)

// providerFlags are the operator's flags for the autoscaler provider.
type providerFlags struct {
	cluster    string
	staleAfter *metav1.Duration
}

func (p *providerFlags) bind(flags *pflag.FlagSet, o *autoscaler.Options) {
	flags.StringVar(&o.Listen, "autoscaler-listen", "", "Serve the cluster-autoscaler's external gRPC provider here, as HOST:PORT")
	flags.StringVar(&p.cluster, "autoscaler-cluster", "", "The cluster that the autoscaler runs for, as NAMESPACE/NAME")
	flags.StringVar(&o.CertFile, "autoscaler-tls-cert", "", "The provider's certificate; mutual TLS is needed anywhere but on loopback")
	flags.StringVar(&o.KeyFile, "autoscaler-tls-key", "", "The key of that certificate")
	flags.StringVar(&o.ClientCAFile, "autoscaler-client-ca", "", "The CA that signs the autoscaler's certificate")
	flags.StringVar(&o.GPULabel, "autoscaler-gpu-label", "nvidia.com/gpu.product", "The label of nodes that have a GPU")
	durationFlag(flags, &p.staleAfter, "autoscaler-stale-after", "Clear deletion marks in autoscaled pools after this long (default 5m)")
}

func (p *providerFlags) complete(flags *pflag.FlagSet, opts *operator.Options) (err error) {
	o := &opts.Autoscaler
	if o.Listen == "" {
		flags.Visit(func(f *pflag.Flag) {
			if strings.HasPrefix(f.Name, "autoscaler-") {
				err = usage("--%s needs an address in --autoscaler-listen", f.Name)
			}
		})
		return err
	}
	namespace, name, _ := strings.Cut(normalize(p.cluster), "/")
	switch {
	case len(validation.IsDNS1123Label(namespace)) > 0 || name == "" || len(validation.IsValidLabelValue(name)) > 0:
		return usage("--autoscaler-cluster takes NAMESPACE/NAME, not %q; `nodeshed get clusters` lists both", p.cluster)
	case len(opts.Namespaces) > 0 && !slices.Contains(opts.Namespaces, namespace):
		return usage("--autoscaler-cluster is in namespace %s, which -n leaves out", namespace)
	}
	o.Cluster, o.StaleAfter = fleet.Key{Namespace: namespace, Name: name}, staleAfter(p.staleAfter)
	if err := o.Check(); err != nil {
		return usage("the autoscaler provider: %v", err)
	}
	return nil
}

func staleAfter(given *metav1.Duration) time.Duration {
	if given == nil {
		return plan.DefaultStaleAfter
	}
	return given.Duration
}
