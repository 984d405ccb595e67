package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/install"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/uninstall"
)

func (a *app) uninstallCommand() *cobra.Command {
	var yes, dryRun bool
	patience := waitFlags{timeout: &metav1.Duration{Duration: 10 * time.Minute}}
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Release all that nodeshed holds, and take it off the management cluster",
		Long: "Cancel the running removals and rotations, take nodeshed's hooks, pauses, cordons and taints off, and delete its\n" +
			"operator, roles and CRDs, with all their objects. It deletes no machine but those that a rotation added,\n" +
			"and refuses with exit code 3 while a removal is past its point of no return.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			u, err := a.uninstaller(ctx)
			if err != nil {
				return err
			}
			records, err := u.Survey(ctx)
			if err != nil {
				return uninstallError(ctx, err)
			}
			a.showUninstall(u, records)
			if dryRun {
				return nil
			}
			if err := a.confirm(ctx, yes, "Uninstall nodeshed?", ""); err != nil {
				return err
			}
			waiting, cancel := patience.within(ctx)
			defer cancel()
			if err := u.Run(waiting); err != nil {
				return uninstallError(waiting, err)
			}
			a.out.Say("nodeshed is uninstalled.")
			return nil
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "Do not ask")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "Show what it would do and stop")
	durationFlag(cmd.Flags(), &patience.timeout, "wait-timeout", "Stop after this long, with exit code 5 (default 10m)")
	return cmd
}

func (a *app) uninstaller(ctx context.Context) (*uninstall.Uninstaller, error) {
	if a.cluster != "" {
		return nil, usage("uninstall concerns every cluster, so it takes no --cluster; --context names the management cluster")
	}
	s, err := a.session()
	if err != nil {
		return nil, err
	}
	cluster, err := install.Connect(s.Config)
	if err != nil {
		return nil, err
	}
	found, err := cluster.Installed(ctx)
	switch {
	case err != nil:
		return nil, err
	case s.Namespace != "" && s.Namespace != cmp.Or(found.Namespace, install.DefaultNamespace):
		return nil, usage("uninstall concerns every namespace, and finds the operator's by itself; leave out -n")
	case found.HelmRelease != "":
		a.err.Say("Afterwards, drop Helm's record with `helm uninstall -n %s %s`.", found.Namespace, found.HelmRelease)
	}
	a.ownNodes = found.OwnNodes
	if a.ownNodes {
		if s, err = a.session(); err != nil {
			return nil, err
		}
	}
	s.Namespace = ""
	return &uninstall.Uninstaller{Session: s, Cluster: cluster, Namespace: cmp.Or(found.Namespace, install.DefaultNamespace),
		Tell: func(what string) { a.err.Say("%s.", what) }}, nil
}

func (a *app) showUninstall(u *uninstall.Uninstaller, records uninstall.Records) {
	a.out.Say("Uninstalling from %s would:", u.Session.Config.Host)
	for _, r := range records.RunningRotations() {
		a.out.Say("  cancel rotation %s/%s, and wait until it has taken back the machines that it added", r.Namespace, r.Name)
	}
	for _, r := range records.Unfinished() {
		if r.Spec.Action == v1.ActionAdopt {
			a.out.Say("  hand the deletion in removal %s/%s back to its platform", r.Namespace, r.Name)
		} else {
			a.out.Say("  cancel removal %s/%s", r.Namespace, r.Name)
		}
	}
	for _, p := range records.Policies {
		a.out.Say("  delete PoolPolicy %s/%s", p.Namespace, p.Name)
	}
	if n := len(records.Removals); n > 0 {
		a.out.Say("  delete the record of %s", text.Count(n, "removal"))
	}
	a.out.Say("  take nodeshed's hooks, pauses, cordons and taints off; a node that a finished drain has cordoned stays so")
	a.out.Say("  delete its CRDs, roles and admission policies, and its operator in namespace %s", u.Namespace)
}

func uninstallError(ctx context.Context, err error) error {
	if refusal, ok := errors.AsType[*uninstall.Refusal](err); ok {
		return exitWith(exitRefused, "Refused: %v.", refusal)
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return exitWith(exitRunning, "Not finished at --wait-timeout; run `nodeshed uninstall` again to go on.")
	}
	return err
}
