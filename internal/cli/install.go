package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/input"
	"github.com/nodeshed/nodeshed/internal/install"
	"github.com/nodeshed/nodeshed/internal/management"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/version"
)

// installOptions is one run of install.
type installOptions struct {
	*app
	install.Options
	waitFlags
	crdsOnly, dryRun bool
	output           format
	// given tells an empty or false flag, which turns its setting off, from one that was left out.
	given func(flag string) bool
}

func (a *app) installCommand() *cobra.Command {
	i := &installOptions{app: a, Options: install.Options{KubernetesMinor: install.VouchesFrom}, waitFlags: waitFlags{timeout: &metav1.Duration{Duration: 5 * time.Minute}}}
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install or upgrade nodeshed on the management cluster",
		Long: "Apply the CRDs, the roles and the operator's Deployment, and wait until it is ready. It goes in the\n" +
			"namespace nodeshed, or the one that -n names. Run again, it upgrades in place, and keeps what is not given.\n" +
			"No image is published: `make dist` builds one for your own registry.",
		Example: "  nodeshed install --image registry.example.com/nodeshed:v1.0.0\n" +
			"  nodeshed install --image registry.example.com/nodeshed:v1.0.0 --dry-run -o yaml\n" +
			"  nodeshed install --crds-only",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := i.complete(cmd); err != nil {
				return err
			}
			if i.dryRun {
				return i.print()
			}
			return i.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&i.Image, "image", "", "The operator's image; by default the one that this release names, or else the one installed")
	flags.StringVar(&i.AutoscalerCluster, "autoscaler-cluster", "", "Serve the autoscaler provider for this cluster, as NAMESPACE/NAME; empty turns it off")
	flags.StringVar(&i.WatchNamespaces, "watch-namespaces", "", "Serve only these namespaces, separated by commas; empty serves all")
	flags.StringVarP(&i.Selector, "selector", "l", "", "Serve only the clusters with these labels; empty serves all")
	flags.BoolVar(&i.Gardener, "gardener", false, "Reach Gardener's shoots inside the seed, with the labels that its network policies ask for")
	flags.BoolVar(&i.OwnNodes, "own-nodes", false, "Let the operator drain the cluster that it runs in; the default where neither Cluster API nor Gardener is installed")
	flags.BoolVar(&i.ProtectControlPlane, "protect-control-plane", false, "Deny a person's deletion of an etcd or control-plane Machine; =false takes that off")
	flags.StringVar(&i.Retention, "retention", "", retentionHelp+"; empty turns that off")
	flags.StringVar(&i.NotifySecret, "notify-secret", "", "Post to the webhook in this Secret, which is in the operator's namespace; empty turns that off")
	flags.Var(parsed{"version", func(s string) error {
		server, err := utilversion.ParseGeneric(s)
		if err == nil {
			i.KubernetesMinor = int(server.Minor())
		}
		return err
	}}, "kubernetes-version", "With --dry-run, print the admission policies that this version has the kinds for (default 1.30)")
	flags.BoolVar(&i.crdsOnly, "crds-only", false, "Install the CRDs and no operator")
	flags.BoolVar(&i.dryRun, "dry-run", false, "Print the manifests and change nothing")
	flags.BoolVar(&i.noWait, "no-wait", false, "Do not wait for the operator to be ready")
	durationFlag(flags, &i.timeout, "wait-timeout", "Stop waiting after this long, with exit code 5 (default 5m)")
	i.output.bind(cmd, formatYAML)
	return cmd
}

func (i *installOptions) complete(cmd *cobra.Command) error {
	i.Image, i.AutoscalerCluster = strings.TrimSpace(i.Image), normalize(i.AutoscalerCluster)
	i.WatchNamespaces, i.Selector = strings.Join(input.SplitNames(strings.ToLower(i.WatchNamespaces)), ","), strings.TrimSpace(i.Selector)
	i.given = cmd.Flags().Changed
	i.NotifySecret, i.Retention = strings.TrimSpace(i.NotifySecret), normalize(i.Retention)
	if i.Retention != "" {
		keep, err := parseRetention(i.Retention)
		if err != nil {
			return usage("--retention: %v", err)
		}
		i.Retention = text.Duration(keep)
	}
	switch imageGiven := i.given("image"); {
	case i.output != "" && !i.dryRun:
		return usage("--output goes with --dry-run")
	case i.given("kubernetes-version") && !i.dryRun:
		return usage("--kubernetes-version goes with --dry-run")
	case i.crdsOnly && (i.given("retention") || i.given("notify-secret")):
		return usage("--crds-only installs no operator, so give --retention and --notify-secret to `nodeshed operator`")
	case i.crdsOnly && (imageGiven || i.given("autoscaler-cluster")):
		return usage("--crds-only installs no operator, so it takes neither --image nor --autoscaler-cluster")
	case i.crdsOnly && slices.ContainsFunc([]string{"watch-namespaces", "selector", "gardener", "own-nodes"}, i.given):
		return usage("--crds-only installs no operator, so it takes none of --watch-namespaces, --selector, --gardener and --own-nodes")
	case i.crdsOnly:
		return nil
	case i.cluster != "":
		return usage("install serves every cluster, so it takes no --cluster; --context names the management cluster")
	case imageGiven && i.Image == "":
		return usage("--image is empty")
	}
	i.Namespace = normalize(*i.kube.Namespace)
	if err := i.Check(); err != nil {
		return usage("%v", err)
	}
	i.Image = cmp.Or(i.Image, version.Get().Image)
	return nil
}

// print reads nothing from a cluster, so that the same flags always give the same text.
func (i *installOptions) print() error {
	manifests, err := i.withoutOperator()
	if !i.crdsOnly {
		if i.Image == "" {
			i.Image = version.LocalImage(version.Get().Version)
			i.err.Say("No image is published, so this names %s, which no node can pull; give --image.", i.Image)
		}
		i.Namespace = cmp.Or(i.Namespace, install.DefaultNamespace)
		manifests, err = install.Manifests(i.Options)
	}
	for n := 0; n < len(manifests) && err == nil; n++ {
		_, err = i.out.Write(manifests[n].YAML)
	}
	return err
}

func (i *installOptions) withoutOperator() ([]install.Manifest, error) {
	crds, err := install.CRDs()
	authors, authorsErr := install.Authors(i.KubernetesMinor)
	if crds, err = append(crds, authors...), errors.Join(err, authorsErr); err != nil || !i.ProtectControlPlane {
		return crds, err
	}
	protection, err := install.Protection()
	return append(crds, protection...), err
}

func (i *installOptions) run(ctx context.Context) error {
	conn, err := i.connect()
	if err != nil {
		return err
	}
	cluster, err := install.Connect(conn.Config)
	if err != nil {
		return err
	}
	installed := func(m install.Manifest) { i.out.Say("%s installed", m) }
	found, err := cluster.Installed(ctx)
	if found.HelmRelease != "" {
		return usage("the Helm release %s/%s has installed nodeshed; upgrade it with `helm upgrade`", found.Namespace, found.HelmRelease)
	}
	if !i.given("protect-control-plane") {
		// What someone may not see is left as it is.
		i.ProtectControlPlane, _, _ = cluster.Protected(ctx)
	}
	// The cluster itself tells which kinds it has.
	i.KubernetesMinor = install.StampsFrom
	var manifests []install.Manifest
	vouched := true
	// The CRDs alone need no permission to look for an installation.
	if i.crdsOnly {
		if manifests, err = i.withoutOperator(); err == nil {
			manifests, vouched = cluster.Feasible(ctx, manifests)
			err = cluster.Apply(ctx, manifests, installed)
		}
	} else if err == nil {
		err = i.inherit(found)
		if err == nil && !i.given("own-nodes") {
			err = i.defaultOwnNodes(ctx, conn, found)
		}
		if err == nil {
			manifests, err = install.Manifests(i.Options)
		}
		if err == nil {
			manifests, vouched = cluster.Feasible(ctx, manifests)
			err = cluster.Install(ctx, i.Options, manifests, found.Image == "", installed)
		}
		if err == nil && i.OwnNodesUnasked {
			i.err.Say("Neither Cluster API nor Gardener is here, so the operator serves this cluster's own nodes; --own-nodes=false turns that off.")
		}
	}
	if err == nil && !vouched {
		i.err.Say("Warning: the admission policy that vouches for who asks was left out. It needs Kubernetes 1.30, and the permission to write ValidatingAdmissionPolicies.")
	}
	if err == nil && i.given("protect-control-plane") && !i.ProtectControlPlane {
		err = cluster.Unprotect(ctx, func(m install.Manifest) { i.out.Say("%s deleted", m) })
	}
	if err != nil || i.noWait || i.crdsOnly {
		return err
	}
	return i.awaitReady(ctx, cluster)
}

// inherit fills in what was not given from what is installed.
func (i *installOptions) inherit(found install.Installation) error {
	switch {
	case i.Namespace != "" && found.Namespace != "" && i.Namespace != found.Namespace:
		return usage("nodeshed is installed in namespace %s, and two operators may not serve one cluster; leave out -n, or uninstall first", found.Namespace)
	case i.Image == "" && found.Image == "":
		return usage("no image is published, so give --image with one that `make dist` built; or give --crds-only, and run `nodeshed operator` yourself")
	}
	i.Namespace, i.Tuning = cmp.Or(i.Namespace, found.Namespace, install.DefaultNamespace), found.Tuning
	if !i.given("autoscaler-cluster") {
		i.AutoscalerCluster = found.AutoscalerCluster
	}
	if !i.given("retention") {
		i.Retention = found.Retention
	}
	if !i.given("notify-secret") {
		i.NotifySecret = found.NotifySecret
	}
	if !i.given("gardener") {
		i.Gardener = found.Gardener
	}
	if i.given("watch-namespaces") {
		i.DropAddedFlag("--namespace", "-n")
	} else {
		i.WatchNamespaces = found.WatchNamespaces
	}
	if i.given("selector") {
		i.DropAddedFlag("--selector", "-l")
	} else {
		i.Selector = found.Selector
	}
	if err := i.Check(); err != nil {
		return usage("%v", err)
	}
	if i.Image == "" {
		i.Image = found.Image
		i.err.Say("Keeping the image %s; --image changes it.", i.Image)
	}
	return nil
}

// defaultOwnNodes keeps what was asked for. Unasked, it is on from a first installation for as long as there is nothing else to serve.
func (i *installOptions) defaultOwnNodes(ctx context.Context, conn *management.Conn, found install.Installation) error {
	i.OwnNodes = found.OwnNodes && !found.OwnNodesUnasked
	if (found.Image != "" && !found.OwnNodesUnasked) || i.Selector != "" {
		return i.Check()
	}
	managed, err := management.Connect(conn.Config)
	if err != nil {
		return err
	}
	// Whatever else goes wrong, the further rights are left out.
	_, err = managed.Fleet.Cluster(ctx, fleet.Key{Namespace: i.Namespace, Name: fleet.OwnCluster}, false)
	i.OwnNodes = errors.Is(err, fleet.ErrNotInstalled)
	i.OwnNodesUnasked = i.OwnNodes
	return nil
}

func (i *installOptions) awaitReady(ctx context.Context, cluster install.Cluster) error {
	waiting, cancel := i.within(ctx)
	defer cancel()
	last := "it has only just been applied"
	err := cluster.AwaitReady(waiting, i.Namespace, func(why string) {
		last = why
		i.err.Say("Waiting: %s.", why)
	})
	switch {
	case err == nil:
		i.out.Say("The operator is ready in namespace %s.", i.Namespace)
	case errors.Is(waiting.Err(), context.DeadlineExceeded):
		return exitWith(exitRunning, "Installed, but the operator is not ready yet: %s.", last)
	}
	return err
}
