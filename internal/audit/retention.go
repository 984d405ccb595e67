package audit

import (
	"context"
	"fmt"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// DefaultRetention is how long the records of the command line and the dashboard ask to be kept.
const DefaultRetention = 7 * 24 * time.Hour

// Retention takes the place of the expireAfter of each record but a dry run's. Zero leaves each its own.
type Retention time.Duration

type expiring struct {
	resource string
	after    *metav1.Duration
	finished *metav1.Time
	dryRun   bool
}

func expiringOf(record client.Object) expiring {
	switch r := record.(type) {
	case *v1.NodeRemoval:
		return expiring{"noderemovals", r.Spec.ExpireAfter, r.Status.FinishedAt, r.Spec.DryRun}
	case *v1.NodeRotation:
		return expiring{"noderotations", r.Spec.ExpireAfter, r.Status.FinishedAt, r.Spec.DryRun}
	case *v1.ClusterChange:
		return expiring{"clusterchanges", r.Spec.ExpireAfter, r.Status.FinishedAt, false}
	}
	return expiring{}
}

// Earliest returns the time before which a record is not deleted. It is zero for one that stays, as one that Git holds must.
func (r Retention) Earliest(record client.Object) time.Time {
	switch e := expiringOf(record); {
	case e.after == nil || e.finished == nil:
		return time.Time{}
	case r > 0 && !e.dryRun:
		return e.finished.Add(time.Duration(r))
	default:
		return e.finished.Add(e.after.Duration)
	}
}

// Expiry is Earliest, unless a short expireAfter would let someone delete a record who may not.
func (r Retention) Expiry(ctx context.Context, c Creator, record client.Object, now time.Time) (time.Time, error) {
	at, e := r.Earliest(record), expiringOf(record)
	if at.IsZero() || now.Before(at) || r > 0 || e.dryRun || !now.Before(e.finished.Add(DefaultRetention)) {
		return at, nil
	}
	_, authors := signature(record)
	for _, author := range *authors {
		switch allowed, err := may(ctx, c, author, &authorizationv1.ResourceAttributes{Namespace: record.GetNamespace(), Verb: "delete",
			Group: v1.GroupVersion.Group, Resource: e.resource, Name: record.GetName()}); {
		case apierrors.IsForbidden(err):
			return at, nil // the operator has an older role
		case err != nil:
			return time.Time{}, fmt.Errorf("asking whether its author may delete the record: %w", err)
		case !allowed:
			return e.finished.Add(DefaultRetention), nil
		}
	}
	return at, nil
}
