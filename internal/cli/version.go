package cli

import (
	"github.com/spf13/cobra"

	"github.com/nodeshed/nodeshed/internal/version"
)

func (a *app) versionCommand() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			build := version.Get()
			if output.structured() {
				return encode(a, output, build)
			}
			a.out.Say("nodeshed %s (%s, %s)", build.Version, build.Go, build.Platform)
			return nil
		},
	}
	output.bind(cmd, formatJSON, formatYAML)
	return cmd
}
