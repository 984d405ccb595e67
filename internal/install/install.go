// Package install holds nodeshed's manifests, and puts them on a management cluster.
package install

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ErrMissing means that the management cluster lacks nodeshed's CRDs.
var ErrMissing = errors.New("nodeshed's CRDs are not installed; run `nodeshed install`, or `nodeshed install --crds-only` to run the operator yourself")

// Explain turns the error from listing or creating one of nodeshed's kinds into ErrMissing, where it means that.
func Explain(err error) error {
	if apierrors.IsNotFound(err) {
		return ErrMissing
	}
	return err
}
