package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeshed/nodeshed/sandbox/internal/capi"
	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/control"
	"github.com/nodeshed/nodeshed/sandbox/internal/site"
)

// newOrder is a command that passes its argument to the running sandbox.
func newOrder(dir *site.Dir, use, short string) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(1), RunE: func(cmd *cobra.Command, args []string) error {
		_, err := control.Send(cmd.Context(), *dir, cmd.Name(), strings.Join(args, " "))
		return err
	}}
}

func newLag(dir *site.Dir) *cobra.Command {
	cmd := newOrder(dir, "lag DELAY [RESOURCE...]", "Delay the machine controllers' watches of Machines, or of other resources; 0 ends the delay")
	cmd.Args = cobra.MinimumNArgs(1)
	return cmd
}

func newMove(dir *site.Dir) *cobra.Command {
	return &cobra.Command{
		Use:   "move NAMESPACE KUBECONFIG",
		Short: "Run clusterctl's move of a namespace's clusters, to the management cluster of another kubeconfig",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return capi.Move(cmd.Context(), dir.Kubeconfig(), args[1], args[0])
		},
	}
}

func newApply(dir *site.Dir) *cobra.Command {
	return &cobra.Command{
		Use:   "apply FLEET_FILE",
		Short: "Add or update clusters, pools and workloads, and wait until they are ready",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := os.ReadFile(args[0])
			if err == nil {
				_, err = control.Send(cmd.Context(), *dir, "apply", string(file))
			}
			return err
		},
	}
}

func newLedger(dir *site.Dir) *cobra.Command {
	return &cobra.Command{
		Use:   "ledger",
		Short: "Show every VM that the cloud has created, stopped and destroyed, and what that did to etcd",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			answer, err := control.Send(cmd.Context(), *dir, "ledger", "")
			if err != nil {
				return err
			}
			var entries []cloud.Entry
			if err := json.Unmarshal(answer, &entries); err != nil {
				return err
			}
			w := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 3, ' ', 0)
			fmt.Fprintln(w, "TIME\tEVENT\tCLUSTER\tNODE\tMACHINE\tNOTE")
			for _, e := range entries {
				fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", e.Time.Format(time.TimeOnly), e.Event, e.Cluster, cmp.Or(e.Node, "-"), cmp.Or(e.Machine, "-"), note(e))
			}
			return w.Flush()
		},
	}
}

func note(e cloud.Entry) string {
	if e.Etcd != nil {
		return fmt.Sprintf("%d of %d etcd members healthy", e.Etcd.Healthy, e.Etcd.Members)
	}
	if e.Event != cloud.Destroyed {
		return ""
	}
	notes := []string{fmt.Sprintf("%d pods running", len(e.Pods)), fmt.Sprintf("%d volumes attached", len(e.Volumes))}
	if e.NodeWentFirst {
		notes = append(notes, "its Node was deleted first")
	}
	return strings.Join(notes, ", ")
}
