package cli

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	componentcli "k8s.io/component-base/cli"
	kubectl "k8s.io/kubectl/pkg/cmd"
	kubectlutil "k8s.io/kubectl/pkg/cmd/util"
	apiserver "k8s.io/kubernetes/cmd/kube-apiserver/app"
	controllermanager "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/gardener"
	"github.com/nodeshed/nodeshed/sandbox/internal/karpenter"
	"github.com/nodeshed/nodeshed/sandbox/internal/kubeadm"
	"github.com/nodeshed/nodeshed/sandbox/internal/process"
	"github.com/nodeshed/nodeshed/sandbox/internal/site"
)

var components = map[string]func() *cobra.Command{
	"kube-apiserver":           apiserver.NewAPIServerCommand,
	"kube-controller-manager":  controllermanager.NewControllerManagerCommand,
	"kube-scheduler":           func() *cobra.Command { return scheduler.NewSchedulerCommand() },
	"cluster-api":              capi.NewManagerCommand,
	"kubeadm":                  kubeadm.NewManagerCommand,
	karpenter.Component:        karpenter.NewCommand,
	gardener.Manager:           gardener.NewManagerCommand,
	gardener.MachineController: gardener.NewMachineControllerCommand,
}

// runUpstream becomes kubectl or a component, if the binary was called as one.
func runUpstream() (code int, ok bool) {
	if filepath.Base(os.Args[0]) == "kubectl" {
		if err := componentcli.RunNoErrOutput(kubectl.NewDefaultKubectlCommand()); err != nil {
			kubectlutil.CheckErr(err)
		}
		return 0, true
	}
	if len(os.Args) < 3 || os.Args[1] != process.Verb || components[os.Args[2]] == nil {
		return 0, false
	}
	process.ExitWithParent()
	cmd := components[os.Args[2]]()
	cmd.SetArgs(os.Args[3:])
	return componentcli.Run(cmd), true
}

func newKubectl(dir *site.Dir) *cobra.Command {
	return &cobra.Command{
		Use:                "kubectl ARG...",
		Short:              "Run kubectl against the sandbox in $" + dirVariable + " or .sandbox; --context picks a cluster",
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			return runInside(cmd.Context(), *dir, append([]string{filepath.Join(dir.Bin(), "kubectl")}, args...))
		},
	}
}
