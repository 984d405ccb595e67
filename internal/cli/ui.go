package cli

import (
	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodeshed/nodeshed/internal/web"
)

func (a *app) uiCommand() *cobra.Command {
	var opts web.Options
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve the dashboard, and print its link",
		Long: "Serve the dashboard on loopback until Ctrl-C, and print its link. It acts with your kubeconfig,\n" +
			"so keep the link to yourself. It is good for this launch only.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := opts.Check(); err != nil {
				return usage("--listen: %v", err)
			}
			s, err := a.session()
			if err != nil {
				return err
			}
			// A wrong context or a missing permission is better said here than on a page.
			if _, err := s.Clusters(cmd.Context()); err != nil {
				return err
			}
			log.SetLogger(logr.Discard())
			return web.Serve(cmd.Context(), s, opts, func(link string) {
				a.out.Say("%s", link)
				a.err.Say("The dashboard runs until you press Ctrl-C.")
			})
		},
	}
	cmd.Flags().StringVar(&opts.Listen, "listen", "127.0.0.1:0", "A loopback address to listen on; port 0 picks a free one")
	cmd.Flags().BoolVar(&opts.ReadOnly, "read-only", false, "Turn every action off")
	return cmd
}
