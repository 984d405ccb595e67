package install

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

//go:embed protection.yaml
var protection []byte

// Protection returns the admission policies that keep people from deleting a control plane's machines.
func Protection() ([]Manifest, error) { return split(protection) }

// IgnoreAbsent drops the error for an object that is not there, also where the server is too old to have its kind.
func IgnoreAbsent(err error) error {
	if meta.IsNoMatchError(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// Protected reports how many of the protection's objects are there: any, and all.
func (c Cluster) Protected(ctx context.Context) (some, all bool, err error) {
	manifests, err := Protection()
	if err != nil {
		return false, false, err
	}
	all = true
	for _, m := range manifests {
		err := c.Get(ctx, client.ObjectKeyFromObject(m.Object()), m.Object())
		if IgnoreAbsent(err) != nil {
			return false, false, fmt.Errorf("looking for %s: %w", m, err)
		}
		some, all = some || err == nil, all && err == nil
	}
	return some, all, nil
}

// Unprotect deletes the protection, and tells of each object that was there.
func (c Cluster) Unprotect(ctx context.Context, deleted func(Manifest)) error {
	manifests, err := Protection()
	for _, m := range slices.Backward(manifests) {
		foreign, failure := c.Foreign(ctx, m)
		if !foreign && failure == nil {
			if failure = c.Delete(ctx, m.Object()); failure == nil {
				deleted(m)
			}
		}
		if IgnoreAbsent(failure) != nil {
			err = errors.Join(err, fmt.Errorf("deleting %s: %w", m, failure))
		}
	}
	return err
}
