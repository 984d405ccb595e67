package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/management"
)

// ownCluster is in the lease's namespace, which tenants cannot write to.
func (o Options) ownCluster() fleet.Key {
	return fleet.Key{Namespace: o.LeaseNamespace, Name: fleet.OwnCluster}
}

// ownAccess says when that cluster is served. An operator that was not told to serve it, and was given no rights there, never does.
func (o Options) ownAccess(ctx context.Context, c client.Writer) (management.OwnCluster, error) {
	watched := len(o.Namespaces) == 0 || slices.Contains(o.Namespaces, o.LeaseNamespace)
	if !ptr.Deref(o.OwnNodes, true) || !watched {
		return management.OwnCluster{}, nil
	}
	if o.OwnNodes == nil {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "patch", Resource: "nodes"}}}
		if err := c.Create(ctx, review); err != nil {
			return management.OwnCluster{}, fmt.Errorf("asking whether the operator may cordon its own cluster's nodes: %w", err)
		}
		if !review.Status.Allowed {
			return management.OwnCluster{}, nil
		}
	}
	return management.OwnCluster{Always: o.OwnNodes != nil, Namespace: func(context.Context) (string, error) { return o.LeaseNamespace, nil }}, nil
}

// awaitOwnCluster asks for that cluster until it is known whether it is served. Its watches start only then.
func awaitOwnCluster(ctx context.Context, platforms fleet.Fleet, opts Options) {
	_ = wait.PollUntilContextCancel(ctx, time.Minute, true, func(ctx context.Context) (bool, error) { // it fails only when ctx ends
		c, err := platforms.Cluster(ctx, opts.ownCluster(), false)
		if err != nil && !errors.Is(err, fleet.ErrNotInstalled) {
			opts.Logger.Error(err, "Could not read the cluster that the operator runs in")
			return false, nil
		}
		if c != nil {
			opts.Logger.Info("Serving the cluster that the operator runs in", "namespace", c.Namespace)
		}
		return true, nil
	})
}
