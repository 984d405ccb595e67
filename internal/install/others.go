package install

import (
	"context"
	"fmt"
	"regexp"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const nameLabel = "app.kubernetes.io/name"

// Foreign reports whether a manifest's name is taken by an object that no installation made.
func (c Cluster) Foreign(ctx context.Context, m Manifest) (bool, error) {
	if m.head.Labels[nameLabel] == "" {
		return false, nil
	}
	obj := m.Object()
	err := c.Get(ctx, client.ObjectKeyFromObject(obj), obj)
	return err == nil && obj.Labels[nameLabel] != Name, client.IgnoreNotFound(err)
}

var leaseName = regexp.MustCompile(`^` + Name + `(-[0-9a-f]+)?$`)

// checkAlone finds an operator that the one in a namespace would not wait for, since its lease is another.
func (c Cluster) checkAlone(ctx context.Context, namespace string) error {
	var leases coordinationv1.LeaseList
	if err := c.List(ctx, &leases); err != nil {
		return fmt.Errorf("looking for other operators: %w", err)
	}
	for _, l := range leases.Items {
		holder, lasts := ptr.Deref(l.Spec.HolderIdentity, ""), time.Duration(ptr.Deref(l.Spec.LeaseDurationSeconds, 0))*time.Second
		held := holder != "" && l.Spec.RenewTime != nil && time.Since(l.Spec.RenewTime.Time) < lasts
		if held && leaseName.MatchString(l.Name) && (l.Namespace != namespace || l.Name != Name) {
			return fmt.Errorf("the operator %s holds the Lease %s/%s, and two operators may not serve one cluster; stop it first", holder, l.Namespace, l.Name)
		}
	}
	return nil
}
