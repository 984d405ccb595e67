// Package retry knows which failed writes are worth repeating, and repeats those that another write got in front of.
package retry

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

// backoff is patient, because a Cluster that holds many pools' sizes is written to all the time.
var backoff = wait.Backoff{Steps: 40, Duration: 10 * time.Millisecond, Jitter: 4}

// OnConflict is retry.RetryOnConflict, which on its own reports a write that was interrupted or timed out as a success.
func OnConflict(write func() error) (err error) {
	_ = retry.OnError(backoff, apierrors.IsConflict, func() error {
		err = write()
		return err
	})
	return err
}
