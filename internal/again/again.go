// Package again repeats a conditional write that another write got in front of.
package again

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
)

// OnConflict is retry.RetryOnConflict, which on its own reports a write that was interrupted or timed out as a success.
func OnConflict(write func() error) (err error) {
	_ = retry.OnError(retry.DefaultBackoff, apierrors.IsConflict, func() error {
		err = write()
		return err
	})
	return err
}
