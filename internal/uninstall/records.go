package uninstall

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/retry"
)

// cancelRemovals writes each cancel on the very version that it judged. The operator records a commit
// under the same condition before it deletes anything, so only one of the two writes can land.
func (u *Uninstaller) cancelRemovals(ctx context.Context) error {
	records, err := u.Survey(ctx)
	if err != nil {
		return err
	}
	for _, seen := range records.Unfinished() {
		if err := retry.OnConflict(func() error { return u.cancel(ctx, client.ObjectKeyFromObject(&seen)) }); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func (u *Uninstaller) cancel(ctx context.Context, key client.ObjectKey) error {
	r := &v1.NodeRemoval{}
	switch err := u.Session.Get(ctx, key, r); {
	case err != nil || r.Spec.Cancel || r.Spec.Action == v1.ActionAdopt || r.Status.Phase.Finished():
		return err
	case committed(*r):
		return &Refusal{*r}
	}
	before := r.DeepCopy()
	r.Spec.Cancel = true
	if err := u.Session.Patch(ctx, r, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("cancelling removal %s: %w", key, err)
	}
	u.Tell("Cancelled removal " + key.String())
	return nil
}

// findOperators asks, since an operator may run outside any pod, and a Deployment may run none.
func (u *Uninstaller) findOperators(ctx context.Context) error {
	records, err := u.records(ctx)
	if err != nil {
		return err
	}
	busy := sets.New[string]()
	for _, r := range records.Unfinished() {
		busy.Insert(r.Namespace)
	}
	for _, r := range records.RunningRotations() {
		busy.Insert(r.Namespace)
	}
	for _, p := range records.Policies {
		busy.Insert(p.Namespace)
	}
	namespaces := sets.List(busy)
	answered := make([]bool, len(namespaces))
	var group errgroup.Group
	group.SetLimit(64) // each may wait its full time for an operator that is not there
	for i, namespace := range namespaces {
		group.Go(func() (err error) {
			answered[i], err = u.Session.ProbeOperator(ctx, namespace)
			// Nothing can be created once someone has deleted the namespace, or an earlier run the CRDs.
			if err != nil && (apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || u.crdsGoing(ctx)) {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("looking for an operator: %w", err)
	}
	for i, namespace := range namespaces {
		if answered[i] {
			u.servedNamespaces.Insert(namespace)
		} else {
			u.Tell("No operator answered in namespace " + namespace + ", so its work is undone from here")
		}
	}
	return nil
}

// awaitUndone comes before the CRDs go, so that an undo that hangs leaves nodeshed whole.
func (u *Uninstaller) awaitUndone(ctx context.Context) error {
	return u.await(ctx, func(ctx context.Context) (string, error) {
		// The autoscaler, or anyone, may have asked for another since.
		if err := u.cancelRemovals(ctx); err != nil {
			return "", err
		}
		records, err := u.Survey(ctx)
		for _, r := range records.Unfinished() {
			if r.Spec.Cancel && u.servedNamespaces.Has(r.Namespace) && !onlyAwaitsReplacements(&r) {
				return waitingFor(&r), err
			}
		}
		return "", err
	})
}

// onlyAwaitsReplacements reports whether a removal has nothing to undo. It ends when its record is deleted.
func onlyAwaitsReplacements(r *v1.NodeRemoval) bool {
	return r.Spec.Action == v1.ActionReplace && len(r.Status.Machines) > 0 &&
		!slices.ContainsFunc(r.Status.Machines, func(m v1.MachineStatus) bool { return m.State != v1.StateDeleted })
}

func waitingFor(r *v1.NodeRemoval) string {
	return fmt.Sprintf("removal %s has yet to end; see `nodeshed status %[1]s -n %s`", r.Name, r.Namespace)
}

// awaitPoliciesGone removes the finalizer of each policy that no operator serves.
func (u *Uninstaller) awaitPoliciesGone(ctx context.Context) error {
	return u.await(ctx, func(ctx context.Context) (why string, err error) {
		records, err := u.records(ctx)
		for i := 0; i < len(records.Policies) && err == nil; i++ {
			p := &records.Policies[i]
			why = fmt.Sprintf("PoolPolicy %s/%s has yet to go", p.Namespace, p.Name)
			if !u.servedNamespaces.Has(p.Namespace) {
				err = u.removeFinalizer(ctx, p)
			}
		}
		return why, err
	})
}

// awaitRemovalsGone removes the finalizer of each removal that no operator serves.
func (u *Uninstaller) awaitRemovalsGone(ctx context.Context) error {
	return u.await(ctx, func(ctx context.Context) (why string, err error) {
		records, err := u.records(ctx)
		for i := 0; i < len(records.Removals) && err == nil; i++ {
			r := &records.Removals[i]
			why = waitingFor(r)
			// An adoption would last as long as its platform's deletion, which is no longer ours to wait for.
			switch ended := r.Status.Phase.Finished(); {
			case ended:
				why, err = "the records have yet to go", u.removeFinalizer(ctx, r)
			case committed(*r):
			case r.Spec.Action == v1.ActionAdopt, !u.servedNamespaces.Has(r.Namespace):
				u.orphaned.Insert(fleet.Key{Namespace: r.Namespace, Name: r.Spec.Cluster})
				err = u.removeFinalizer(ctx, r)
			}
		}
		return why, err
	})
}

// removeFinalizer takes our finalizer off a record that is being deleted, unless that has changed since it was judged.
func (u *Uninstaller) removeFinalizer(ctx context.Context, record client.Object) error {
	kept := slices.DeleteFunc(slices.Clone(record.GetFinalizers()), func(f string) bool { return strings.HasPrefix(f, v1.GroupVersion.Group+"/") })
	if record.GetDeletionTimestamp() == nil || len(kept) == len(record.GetFinalizers()) {
		return nil
	}
	before := record.DeepCopyObject().(client.Object)
	record.SetFinalizers(kept)
	err := u.Session.Patch(ctx, record, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	if apierrors.IsConflict(err) {
		return nil // the next look judges it again
	}
	return client.IgnoreNotFound(err)
}
