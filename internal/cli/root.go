// Package cli is the nodeshed command line.
package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // as kubectl has them
	"k8s.io/klog/v2"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/render"
	"github.com/nodeshed/nodeshed/internal/version"
)

// app is what all commands share.
type app struct {
	in       io.Reader
	out, err *render.Screen

	kube             *genericclioptions.ConfigFlags
	cluster          string
	workloadContexts []string
	// ownNodes has a management cluster's own nodes seen too.
	ownNodes bool
}

func newApp(in io.Reader, out, errOut io.Writer) *app {
	kube := genericclioptions.NewConfigFlags(true)
	kube.ClusterName, kube.CacheDir = nil, nil // --cluster is ours, and nothing is cached on disk
	return &app{in: in, out: render.NewScreen(out), err: render.NewScreen(errOut), kube: kube}
}

// Tree returns the commands and their flags, to be described and not run.
func Tree() *cobra.Command { return newApp(nil, io.Discard, io.Discard).root() }

// Main runs a command line and returns its exit code. The program's name tells whether kubectl runs it as a plugin.
func Main(program string, args []string, in io.Reader, out, errOut io.Writer) int {
	a := newApp(in, out, errOut)
	klog.SetLogger(logr.Discard()) // client-go would repeat what our one message says

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	root := a.root()
	plugin, args := asPlugin(program, args)
	if plugin {
		renameHelp(root)
	}
	a.addCompletion(root)
	root.SetArgs(args)
	root.SetOut(out)
	root.SetErr(errOut)
	// Whatever fails before a command's own code runs is a mistake of usage.
	parsed := false
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !parsed {
		err = usage("%s; see `%s --help`", strings.Join(strings.Fields(err.Error()), " "), cmd.CommandPath())
	}
	if plugin {
		a.err.Writer = renaming{a.err.Writer}
	}
	return a.exit(ctx, err)
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "nodeshed",
		Short: "Remove exactly the nodes you name from a Kubernetes machine pool",
		Long: "nodeshed removes exactly the nodes you name from a Kubernetes machine pool, safely,\n" +
			"and always shows why it is waiting. Start with `nodeshed check` or `nodeshed plan NODE`, which change nothing.\n\n" +
			"Exit codes: 0 done, 1 failed or cancelled, 2 bad usage or unknown name, 3 refused by a guard,\n" +
			"4 the plan foresees a blocked drain, 5 still running at --wait-timeout, 130 interrupted.",
		Version:       version.Get().Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	flags := root.PersistentFlags()
	a.kube.AddFlags(flags)
	flags.Lookup("namespace").Usage = "Look only in this namespace of the management cluster"
	flags.StringVar(&a.cluster, "cluster", "", "Look only in the workload cluster of this name; in-cluster is the kubeconfig's own")
	flags.StringSliceVar(&a.workloadContexts, "workload-context", nil, "CLUSTER=CONTEXT: reach a workload cluster through this context, not its kubeconfig Secret")
	// Declared here, or cobra would also take -v, which to kubectl's users means a log level.
	root.Flags().Bool("version", false, "Print the version")
	// kubectl's rarer connection flags work, and would bury ours in the help.
	for _, name := range strings.Fields("as-group as-uid as-user-extra certificate-authority client-certificate client-key " +
		"disable-compression insecure-skip-tls-verify request-timeout server tls-server-name token user") {
		_ = flags.MarkHidden(name)
	}
	root.AddCommand(
		a.getCommand(), a.checkCommand(), a.planCommand(),
		a.removeCommand(v1.ActionRemove, "remove", "Drain and delete machines, and shrink their pools to match"),
		a.removeCommand(v1.ActionReplace, "replace", "Drain and delete machines, and wait for their pools to replace them"),
		a.removeCommand(v1.ActionDrain, "drain", "Empty nodes and leave them cordoned"),
		a.rotateCommand(), a.uncordonCommand(), a.scaleCommand(), a.deletePoolCommand(),
		a.statusCommand(), a.historyCommand(), a.editCommand(), a.cancelCommand(), a.pauseCommand(), a.resumeCommand(), a.policyCommand(),
		a.doctorCommand(), a.uiCommand(), a.installCommand(), a.uninstallCommand(), a.versionCommand(), a.operatorCommand(),
	)
	return root
}
