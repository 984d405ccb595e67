package cli

import (
	"github.com/spf13/cobra"

	"github.com/nodeshed/nodeshed/internal/install"
)

func (a *app) installCommand() *cobra.Command {
	var crdsOnly, dryRun bool
	var output format
	cmd := &cobra.Command{
		Use:   "install --crds-only",
		Short: "Install or upgrade nodeshed's CRDs on the management cluster",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case !crdsOnly:
				return usage("only the CRDs can be installed; give --crds-only, then run `nodeshed operator`")
			case output != "" && !dryRun:
				return usage("--output goes with --dry-run")
			case dryRun:
				manifests, err := install.Manifests()
				for i := 0; i < len(manifests) && err == nil; i++ {
					_, err = a.out.Write(manifests[i])
				}
				return err
			}
			conn, err := a.connect()
			if err != nil {
				return err
			}
			names, err := install.CRDs(cmd.Context(), conn)
			for _, name := range names {
				a.out.Say("%s installed", name)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&crdsOnly, "crds-only", false, "Install the CRDs and nothing else")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "Print the manifests and change nothing")
	output.bind(cmd, formatYAML)
	return cmd
}
