package uninstall

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// cancelRotations comes before the removals', since a rotation needs one more to take back the machines that it has added.
func (u *Uninstaller) cancelRotations(ctx context.Context) error {
	return u.await(ctx, func(ctx context.Context) (why string, err error) {
		records, err := u.records(ctx)
		for _, r := range records.RunningRotations() {
			if !r.Spec.Cancel {
				if err := u.Session.CancelRotation(ctx, &r); client.IgnoreNotFound(err) != nil {
					return "", fmt.Errorf("cancelling rotation %s/%s: %w", r.Namespace, r.Name, err)
				}
				u.Tell("Cancelled rotation " + r.Namespace + "/" + r.Name)
			}
			for _, pool := range r.Status.Pools {
				if pool.Growth != pool.Subtracted || len(r.Status.Removals) > 0 {
					why = fmt.Sprintf("rotation %s needs an operator to restore the size of pool %s; see `nodeshed status %[1]s -n %[3]s`", r.Name, pool.Name, r.Namespace)
				}
			}
		}
		return why, err
	})
}

// awaitRotationsGone removes their finalizers. They have nothing left but marks, which release takes off.
func (u *Uninstaller) awaitRotationsGone(ctx context.Context) error {
	return u.await(ctx, func(ctx context.Context) (why string, err error) {
		records, err := u.records(ctx)
		for i := 0; i < len(records.Rotations) && err == nil; i++ {
			r := &records.Rotations[i]
			why = fmt.Sprintf("rotation %s/%s has yet to go", r.Namespace, r.Name)
			if r.Status.Phase.Finished() || !u.servedNamespaces.Has(r.Namespace) {
				err = u.removeFinalizer(ctx, r)
			}
		}
		return why, err
	})
}
