package cli

import (
	"errors"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/input"
	"github.com/nodeshed/nodeshed/internal/operator"
)

func (a *app) operatorCommand() *cobra.Command {
	var opts operator.Options
	var provider providerFlags
	var selector string
	var verbosity int
	logFormat := "json"
	cmd := &cobra.Command{
		Use:   "operator",
		Short: "Run the operator, in a pod or anywhere with a kubeconfig",
		Long: "Run the operator, which carries out NodeRemovals and keeps PoolPolicies in force.\n" +
			"It serves every namespace, or those that -n lists, and there every cluster, or those that -l selects.\n" +
			"Its lease is in --lease-namespace,\n" +
			"else in the first of those, else in its pod's namespace, else in the kubeconfig's.\n" +
			"Only a NodeRemoval in that namespace can name the nodes of the cluster that it runs in.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.cluster != "" || len(a.workloadContexts) > 0 {
				return usage("the operator takes neither --cluster nor --workload-context; -n narrows it")
			}
			opts.Namespaces = input.SplitNames(strings.ToLower(*a.kube.Namespace))
			if err := provider.complete(cmd.Flags(), &opts); err != nil {
				return err
			}
			if cmd.Flags().Changed("selector") && strings.TrimSpace(selector) == "" {
				return usage("--selector is empty, which would take every cluster; leave it out for that")
			}
			// At higher levels client-go logs the bodies of answers, and so the kubeconfig Secrets.
			if verbosity < 0 || verbosity > 2 {
				return usage("--v takes 0, 1 or 2, not %d", verbosity)
			}
			if err := completeOperator(&opts, selector); err != nil {
				return err
			}
			conn, err := a.connect()
			if err != nil {
				return err
			}
			opts.LeaseNamespace, err = a.leaseNamespace(&opts)
			if err != nil {
				return err
			}
			logging := &slog.HandlerOptions{Level: slog.Level(-verbosity)}
			opts.Logger = logr.FromSlogHandler(slog.NewJSONHandler(a.err, logging))
			if logFormat == "text" {
				opts.Logger = logr.FromSlogHandler(slog.NewTextHandler(a.err, logging))
			}
			return operator.Run(cmd.Context(), conn, opts)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&selector, "selector", "l", "", "Serve only the clusters with these labels; each selector has a lease of its own")
	flags.BoolVar(&opts.LeaderElect, "leader-elect", true, "Work only while holding the lease, so that several can run")
	flags.StringVar(&opts.LeaseNamespace, "lease-namespace", "", "The namespace of that lease")
	flags.StringVar(&opts.LeaseName, "lease-name", "", "The name of that lease, so that it stays the same when -n or -l changes")
	flags.StringVar(&opts.MetricsAddress, "metrics-listen", "", "Serve Prometheus metrics at /metrics here, as HOST:PORT; port 0 picks a free one and logs it")
	flags.StringVar(&opts.HealthAddress, "health-listen", "127.0.0.1:0", "Where to serve /healthz and /readyz; port 0 picks a free one and logs it")
	flags.BoolVar(&opts.InternalAccess, "gardener-internal", false, "Reach Gardener's shoots at their addresses inside the seed, by the Secret gardener-internal")
	boolFlag(flags, &opts.OwnNodes, "own-nodes", "Serve the cluster that it runs in, as in-cluster; by default it does unless that is a management cluster")
	flags.Var(parsed{"duration", func(s string) error {
		keep, err := parseRetention(s)
		opts.Retention = audit.Retention(keep)
		return err
	}}, "retention", retentionHelp)
	flags.StringVar(&opts.NotifySecret, "notify-secret", "", "Post to the webhook in this Secret, which is in the lease's namespace, when a request blocks, ends or forces something")
	flags.DurationVar(&opts.NotifyAfter, "notify-after", 30*time.Second, "How long a blocker must last to be posted")
	flags.Var(choiceFlag(&logFormat, "json", "text"), "log-format", "json (the default) or text")
	flags.IntVarP(&verbosity, "v", "v", 0, "0 logs each write and Event; 1 adds refused writes, statuses and what commits wait for; 2 adds each decision")
	provider.bind(flags, &opts.Autoscaler)
	return cmd
}

func completeOperator(opts *operator.Options, selector string) (err error) {
	opts.Selector, err = labels.Parse(selector)
	if err != nil {
		return usage("--selector: %v", err)
	}
	if ns := opts.LeaseNamespace; ns != "" && len(validation.IsDNS1123Label(ns)) > 0 {
		return usage("--lease-namespace %q is not a namespace's name", ns)
	}
	if err := completeOwnNodes(opts); err != nil {
		return err
	}
	if name := opts.NotifySecret; name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		return usage("--notify-secret takes the name of a Secret, which holds the address") // what was given may be that address
	}
	if opts.NotifySecret != "" && len(opts.Namespaces) > 0 && opts.LeaseNamespace == "" {
		return usage("with -n, --notify-secret needs --lease-namespace: whoever may write the Secret there hears of every namespace")
	}
	if name := opts.LeaseName; name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		return usage("--lease-name %q is not a Lease's name", name)
	}
	if _, _, err := net.SplitHostPort(opts.MetricsAddress); opts.MetricsAddress != "" && err != nil {
		return usage("--metrics-listen takes HOST:PORT, such as 127.0.0.1:8080, not %q", opts.MetricsAddress)
	}
	return nil
}

func completeOwnNodes(opts *operator.Options) error {
	// The lease would be in the first of those namespaces, and that is a tenant's.
	amongTenants := len(opts.Namespaces) > 0 && opts.LeaseNamespace == ""
	switch asked := ptr.Deref(opts.OwnNodes, false); {
	case asked && amongTenants:
		return usage("with -n, --own-nodes needs --lease-namespace: whoever may create a NodeRemoval there can drain this cluster")
	case asked && !opts.Selector.Matches(labels.Set{}):
		return usage("--selector leaves out the operator's own cluster, which has no labels, so it cannot go with --own-nodes")
	case amongTenants:
		opts.OwnNodes = new(false)
	}
	return nil
}

func (a *app) leaseNamespace(opts *operator.Options) (string, error) {
	switch {
	case opts.LeaseNamespace != "":
		return opts.LeaseNamespace, nil
	case len(opts.Namespaces) > 0:
		return opts.Namespaces[0], nil
	}
	namespace, _, err := a.kube.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

const retentionHelp = "Keep each record this long after it ends, such as 90d, in place of its own expireAfter"

// parseRetention has a floor, since the autoscaler and rotations by age consult records that have just ended.
func parseRetention(s string) (time.Duration, error) {
	keep, err := input.ParseAge(s)
	if err == nil && keep.Duration < time.Hour {
		err = errors.New("give at least 1h")
	}
	return keep.Duration, err
}
