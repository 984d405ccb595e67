package cli

import (
	"log/slog"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"

	"github.com/nodeshed/nodeshed/internal/operator"
	"github.com/nodeshed/nodeshed/internal/request"
)

func (a *app) operatorCommand() *cobra.Command {
	var opts operator.Options
	var provider providerFlags
	logFormat := "json"
	cmd := &cobra.Command{
		Use:   "operator",
		Short: "Run the operator, in a pod or anywhere with a kubeconfig",
		Long: "Run the operator, which carries out NodeRemovals and keeps PoolPolicies in force.\n" +
			"It serves every namespace, or those that -n lists. Its lease is in the first of those,\n" +
			"else in its pod's namespace, else in the kubeconfig's.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.cluster != "" || len(a.workloadContexts) > 0 {
				return usage("the operator takes neither --cluster nor --workload-context; -n narrows it")
			}
			opts.Namespaces = request.SplitNames(strings.ToLower(*a.kube.Namespace))
			if err := provider.complete(cmd.Flags(), &opts); err != nil {
				return err
			}
			conn, err := a.connect()
			if err != nil {
				return err
			}
			if len(opts.Namespaces) > 0 {
				opts.LeaseNamespace = opts.Namespaces[0]
			} else if opts.LeaseNamespace, _, err = a.kube.ToRawKubeConfigLoader().Namespace(); err != nil {
				return err
			}
			opts.Logger = logr.FromSlogHandler(slog.NewJSONHandler(a.err, nil))
			if logFormat == "text" {
				opts.Logger = logr.FromSlogHandler(slog.NewTextHandler(a.err, nil))
			}
			return operator.Run(cmd.Context(), conn, opts)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&opts.LeaderElect, "leader-elect", true, "Work only while holding the lease, so that several can run")
	flags.StringVar(&opts.HealthAddress, "health-listen", "127.0.0.1:0", "Where to serve /healthz and /readyz; port 0 picks a free one and logs it")
	flags.Var(choiceFlag(&logFormat, "json", "text"), "log-format", "json (the default) or text")
	provider.bind(flags, &opts.Autoscaler)
	return cmd
}
