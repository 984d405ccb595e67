package uninstall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/install"
)

const (
	kindCRD        = "CustomResourceDefinition"
	kindDeployment = "Deployment"
	kindBinding    = "ClusterRoleBinding"
	// kindAdmissionPolicy is part of both kinds of those, and of their bindings'.
	kindAdmissionPolicy = "AdmissionPolicy"
)

// objects returns all that an installation may have, or those of some kinds.
func (u *Uninstaller) objects(kinds ...string) ([]install.Manifest, error) {
	all, err := install.Everything(u.Namespace)
	return slices.DeleteFunc(all, func(m install.Manifest) bool {
		return u.foreign.Has(m.String()) || (len(kinds) > 0 && !slices.Contains(kinds, m.Kind()))
	}), err
}

func (u *Uninstaller) lease() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: u.Namespace, Name: install.Name}}
}

func (u *Uninstaller) rehearse(ctx context.Context) error {
	all, err := u.objects()
	if err != nil {
		return err
	}
	for _, m := range all {
		foreign, err := u.Cluster.Foreign(ctx, m)
		// Uninstalling needs no permission for admission policies, which older versions did not install.
		if apierrors.IsForbidden(err) && strings.Contains(m.Kind(), kindAdmissionPolicy) {
			u.foreign.Insert(m.String())
			u.Tell(m.String() + " stays if it is there, since you may not read it")
			continue
		}
		if foreign {
			u.foreign.Insert(m.String())
			u.Tell(m.String() + " stays, since it lacks nodeshed's label")
		} else if err == nil {
			err = u.Cluster.Delete(ctx, m.Object(), client.DryRunAll)
		}
		if install.IgnoreAbsent(err) != nil {
			return fmt.Errorf("deleting %s: %w; nothing was changed", m, err)
		}
	}
	if err := u.Cluster.Delete(ctx, u.lease(), client.DryRunAll); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting the operator's Lease: %w; nothing was changed", err)
	}
	if _, err := u.Session.Clusters(ctx); err != nil && !errors.Is(err, fleet.ErrNotInstalled) {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	u.resumed = u.crdsGoing(ctx)
	return nil
}

func (u *Uninstaller) delete(ctx context.Context, manifests []install.Manifest, opts ...client.DeleteOption) error {
	for _, m := range manifests {
		if err := u.Cluster.Delete(ctx, m.Object(), opts...); err == nil {
			u.Tell("Deleted " + m.String())
		} else if install.IgnoreAbsent(err) != nil {
			return fmt.Errorf("deleting %s: %w", m, err)
		}
	}
	return nil
}

// deleteKind returns a step that deletes a CRD, and with it all of its objects.
func (u *Uninstaller) deleteKind(plural string) func(context.Context) error {
	return func(ctx context.Context) error {
		crds, err := install.CRDs()
		if err != nil {
			return err
		}
		return u.delete(ctx, slices.DeleteFunc(crds, func(m install.Manifest) bool { return !strings.HasPrefix(m.String(), plural+".") }))
	}
}

// crdsGoing reports whether an earlier run has deleted a CRD.
func (u *Uninstaller) crdsGoing(ctx context.Context) bool {
	crds, _ := install.CRDs() // rehearse has read them
	return slices.ContainsFunc(crds, func(m install.Manifest) bool {
		// An older installation lacks these.
		if strings.HasPrefix(m.String(), "noderotations.") || strings.HasPrefix(m.String(), "clusterchanges.") {
			return false
		}
		crd := m.Object()
		err := u.Cluster.Get(ctx, client.ObjectKeyFromObject(crd), crd)
		return client.IgnoreNotFound(err) == nil && (err != nil || crd.DeletionTimestamp != nil)
	})
}

// stopOperator deletes in the foreground, where a Deployment outlasts its pods.
func (u *Uninstaller) stopOperator(ctx context.Context) error {
	deployments, err := u.objects(kindDeployment)
	if err == nil {
		err = u.delete(ctx, deployments, client.PropagationPolicy(metav1.DeletePropagationForeground))
	}
	if err != nil {
		return err
	}
	return u.awaitGone(ctx, kindDeployment, kindCRD)
}

func (u *Uninstaller) awaitGone(ctx context.Context, kinds ...string) error {
	return u.await(ctx, func(ctx context.Context) (string, error) {
		manifests, err := u.objects(kinds...)
		for _, m := range manifests {
			obj := m.Object()
			if err := u.Cluster.Get(ctx, client.ObjectKeyFromObject(obj), obj); client.IgnoreNotFound(err) != nil || err == nil {
				return m.String() + " has yet to go", err
			}
		}
		return "", err
	})
}

// deleteRest keeps the ClusterRoleBinding for last, since that tells another run the operator's namespace.
func (u *Uninstaller) deleteRest(ctx context.Context) error {
	leases, _ := u.Cluster.Leases(ctx, u.Namespace) // without the list, the usual one is still known
	for _, lease := range append(leases, *u.lease()) {
		if err := u.Cluster.Delete(ctx, &lease); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting the operator's Lease: %w", err)
		}
	}
	all, err := u.objects()
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(all, func(m install.Manifest) bool { return m.Kind() == kindBinding }); i >= 0 {
		all = slices.Concat(all[:i], all[i+1:], all[i:i+1])
	}
	return u.delete(ctx, all)
}
