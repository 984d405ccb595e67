package install

import (
	"context"
	"fmt"
	"regexp"
	"slices"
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
	return err == nil && obj.Labels[nameLabel] != Name, IgnoreAbsent(err)
}

var leaseName = regexp.MustCompile(`^` + Name + `(-[0-9a-f]+)?$`)

// Leases returns those that operators have held in a namespace. One that serves a shard has a name of its own.
func (c Cluster) Leases(ctx context.Context, namespace string) ([]coordinationv1.Lease, error) {
	var leases coordinationv1.LeaseList
	err := c.List(ctx, &leases, client.InNamespace(namespace))
	return slices.DeleteFunc(leases.Items, func(l coordinationv1.Lease) bool { return !leaseName.MatchString(l.Name) }), err
}

// checkAlone finds an operator that the one in a namespace would not wait for, since its lease is another.
func (c Cluster) checkAlone(ctx context.Context, namespace string) error {
	leases, err := c.Leases(ctx, "")
	if err != nil {
		return fmt.Errorf("looking for other operators: %w", err)
	}
	for _, l := range leases {
		holder, lasts := ptr.Deref(l.Spec.HolderIdentity, ""), time.Duration(ptr.Deref(l.Spec.LeaseDurationSeconds, 0))*time.Second
		held := holder != "" && l.Spec.RenewTime != nil && time.Since(l.Spec.RenewTime.Time) < lasts
		if held && (l.Namespace != namespace || l.Name != Name) {
			return fmt.Errorf("the operator %s holds the Lease %s/%s, and two operators may not serve one cluster; stop it first", holder, l.Namespace, l.Name)
		}
	}
	return nil
}
