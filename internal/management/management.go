// Package management connects to the cluster of the kubeconfig, and is the one place that lists the platforms.
package management

import (
	"context"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/clusterapi"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
	"github.com/nodeshed/nodeshed/internal/platform/gardener"
	"github.com/nodeshed/nodeshed/internal/platform/karpenter"
	"github.com/nodeshed/nodeshed/internal/platform/plain"
	"github.com/nodeshed/nodeshed/internal/platform/rancher"
)

// Conn is a connection to the management cluster. Its client has no cache.
type Conn struct {
	client.WithWatch
	Config *rest.Config
	Fleet  fleet.Fleet
	// Records are nodeshed's own kinds, for a client that must also work before they are installed.
	Records *crd.Group
	// RotationKind and ChangeKind are apart from those, so that a role or a cluster from before there were any still serves the rest.
	RotationKind, ChangeKind *crd.Group
}

// Sign has the connection put its user's name on each request that it writes.
func (c *Conn) Sign() { c.WithWatch = &audit.Signer{WithWatch: c.WithWatch} }

// WatchAll reports each change of a platform's objects or of ours, and fills the caches behind fleet.Query.Cached.
// A key without a name stands for its whole namespace.
func (c *Conn) WatchAll(ctx context.Context, namespaces []string, changed func(fleet.Key)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.Fleet.Watch(ctx, namespaces, changed) })
	for _, own := range []*crd.Group{c.Records, c.RotationKind, c.ChangeKind} {
		group.Go(func() error {
			return own.Watch(ctx, namespaces, func(obj client.Object) { changed(fleet.Key{Namespace: obj.GetNamespace()}) })
		})
	}
	return group.Wait()
}

// ListRotations returns those of a query's namespace, and none if their CRD is missing. Cached ones are only to be read.
func (c *Conn) ListRotations(ctx context.Context, q fleet.Query) ([]v1.NodeRotation, error) {
	var list v1.NodeRotationList
	err := c.RotationKind.List(ctx, q, &list)
	return list.Items, err
}

// OwnCluster says whether the cluster at the other end is itself among those of Fleet.
type OwnCluster = plain.Scope

// Connect prepares a connection that serves only the clusters managed from there. It sends no request.
func Connect(cfg *rest.Config) (*Conn, error) { return ConnectWith(cfg, OwnCluster{}) }

// ConnectWith is Connect for a connection that may also serve the cluster itself.
func ConnectWith(cfg *rest.Config, own OwnCluster) (*Conn, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.QPS = -1
	cfg.UserAgent = "nodeshed"
	cfg.WarningHandlerWithContext = rest.NoWarnings{}
	httpClient, err := rest.HTTPClientFor(cfg)
	if err != nil {
		return nil, err
	}
	c, err := client.NewWithWatch(cfg, client.Options{Scheme: scheme(), Mapper: mapper(), HTTPClient: httpClient})
	if err != nil {
		return nil, err
	}
	server := crd.Server{Config: cfg, HTTP: httpClient}
	nodes, err := plain.New(server, own)
	if err != nil {
		return nil, err
	}
	records := crd.NewGroup(server, v1.GroupVersion.Group, []string{v1.GroupVersion.Version},
		crd.Kind{Resource: "noderemovals", Object: &v1.NodeRemoval{}, List: &v1.NodeRemovalList{}},
		crd.Kind{Resource: "poolpolicies", Object: &v1.PoolPolicy{}, List: &v1.PoolPolicyList{}})
	rotations := crd.NewGroup(server, v1.GroupVersion.Group, []string{v1.GroupVersion.Version},
		crd.Kind{Resource: "noderotations", Object: &v1.NodeRotation{}, List: &v1.NodeRotationList{}})
	changes := crd.NewGroup(server, v1.GroupVersion.Group, []string{v1.GroupVersion.Version},
		crd.Kind{Resource: "clusterchanges", Object: &v1.ClusterChange{}, List: &v1.ClusterChangeList{}})
	return &Conn{WithWatch: c, Config: cfg, Records: records, RotationKind: rotations, ChangeKind: changes, Fleet: fleet.Of(
		clusterapi.New(server, rancher.New(server)),
		gardener.New(server),
		karpenter.New(server, nodes), // last, since it depends on whether any other is installed
	)}, nil
}

func scheme() *runtime.Scheme {
	s := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(v1.AddToScheme, corev1.AddToScheme, coordinationv1.AddToScheme, rbacv1.AddToScheme, authenticationv1.AddToScheme, authorizationv1.AddToScheme, apiextensionsv1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(s))
	return s
}

// mapper knows the few kinds in use, which spares every command a round of discovery.
func mapper() meta.RESTMapper {
	m := meta.NewDefaultRESTMapper(nil)
	for _, kind := range []schema.GroupVersionKind{
		v1.GroupVersion.WithKind("NodeRemoval"), v1.GroupVersion.WithKind("NodeRotation"), v1.GroupVersion.WithKind("PoolPolicy"), v1.GroupVersion.WithKind("ClusterChange"),
		corev1.SchemeGroupVersion.WithKind("Secret"), corev1.SchemeGroupVersion.WithKind("Event"), coordinationv1.SchemeGroupVersion.WithKind("Lease"),
	} {
		m.Add(kind, meta.RESTScopeNamespace)
		// A cache of several namespaces looks up the list's kind too.
		m.Add(kind.GroupVersion().WithKind(kind.Kind+"List"), meta.RESTScopeNamespace)
	}
	m.Add(authenticationv1.SchemeGroupVersion.WithKind("SelfSubjectReview"), meta.RESTScopeRoot)
	m.Add(authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview"), meta.RESTScopeRoot)
	m.Add(authorizationv1.SchemeGroupVersion.WithKind("SubjectAccessReview"), meta.RESTScopeRoot)
	m.Add(rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"), meta.RESTScopeRoot)
	m.Add(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"), meta.RESTScopeRoot)
	return m
}
