package install

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// Cluster is a management cluster, as a place to install in.
type Cluster struct{ client.Client }

// Connect prepares a client for the kinds in the manifests.
func Connect(cfg *rest.Config) (Cluster, error) {
	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), apiextensionsv1.AddToScheme(kinds), v1.AddToScheme(kinds)); err != nil {
		return Cluster{}, err
	}
	c, err := client.New(cfg, client.Options{Scheme: kinds})
	return Cluster{c}, err
}

// Installation is what a cluster has. Its options are empty if that is nothing.
type Installation struct {
	Options
	// HelmRelease is set if Helm installed it.
	HelmRelease string
}

// ownLease comes with a shard that the manifests set, so that old and new pods wait for one lease while it changes.
const ownLease = "--lease-name=" + Name

// ownArg matches the arguments that the manifests set.
var ownArg = regexp.MustCompile(`^(operator$|--(lease-namespace|health-listen|metrics-listen|autoscaler-(listen|tls-cert|tls-key|client-ca))=)`)

// Installed reads the options back from the objects that they made.
func (c Cluster) Installed(ctx context.Context) (found Installation, err error) {
	var binding rbacv1.ClusterRoleBinding
	if err := c.Get(ctx, client.ObjectKey{Name: Name}, &binding); err != nil || len(binding.Subjects) == 0 {
		return found, lookingFor(err)
	}
	found.Namespace, found.HelmRelease = binding.Subjects[0].Namespace, binding.Annotations["meta.helm.sh/release-name"]
	var d appsv1.Deployment
	if err := c.Get(ctx, client.ObjectKey{Namespace: found.Namespace, Name: Name}, &d); err != nil {
		return found, lookingFor(err)
	}
	for _, container := range d.Spec.Template.Spec.Containers {
		if container.Name != "operator" {
			continue
		}
		found.Image, found.Resources = container.Image, &container.Resources
		found.readArgs(container.Args)
	}
	found.OwnNodesUnasked = d.Spec.Template.Annotations["nodeshed.io/own-nodes"] == "unasked"
	found.OwnNodes = found.OwnNodes || found.OwnNodesUnasked
	found.NodeSelector = d.Spec.Template.Spec.NodeSelector
	// An operator that was scaled to 0 for an upgrade is meant to run again.
	if ptr.Deref(d.Spec.Replicas, 0) > 0 {
		found.Replicas = d.Spec.Replicas
	}
	return found, nil
}

func (o *Options) readArgs(args []string) {
	settings := map[string]*string{"--autoscaler-cluster": &o.AutoscalerCluster, "--retention": &o.Retention, "--notify-secret": &o.NotifySecret}
	// A shard that the user added by hand has a lease of its own. It stays an added argument, so that an upgrade keeps that lease.
	if slices.Contains(args, ownLease) {
		settings["--namespace"], settings["--selector"] = &o.WatchNamespaces, &o.Selector
	}
	for _, arg := range args {
		switch flag, value, joined := strings.Cut(arg, "="); {
		case joined && settings[flag] != nil:
			*settings[flag] = value
		case arg == "--gardener-internal":
			o.Gardener = true
		case arg == "--own-nodes":
			o.OwnNodes = true
		case arg != ownLease && !ownArg.MatchString(arg):
			o.AddedArgs = append(o.AddedArgs, arg)
		}
	}
}

// DropAddedFlag takes a flag out of the added arguments, in any of its spellings, since an option now sets it.
func (t *Tuning) DropAddedFlag(long, short string) {
	var kept []string
	for i := 0; i < len(t.AddedArgs); i++ {
		switch arg := t.AddedArgs[i]; {
		case arg == long, arg == short:
			i++ // its value
		case !strings.HasPrefix(arg, short) && !strings.HasPrefix(arg, long+"="):
			kept = append(kept, arg)
		}
	}
	t.AddedArgs = kept
}

func lookingFor(err error) error {
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("looking for an installation: %w", err)
	}
	return nil
}
