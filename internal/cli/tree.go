package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
)

// Tree returns the commands and their flags, to be described and not run.
func Tree() *cobra.Command {
	a := &app{kube: genericclioptions.NewConfigFlags(true)}
	a.kube.ClusterName, a.kube.CacheDir = nil, nil
	return a.root()
}
