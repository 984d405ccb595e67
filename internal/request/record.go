package request

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/retry"
)

const (
	// TakeUpWithin is how long an operator gets to answer before it counts as absent.
	TakeUpWithin = 10 * time.Second
	slowAfter    = 2 * time.Second
)

// ErrNoOperator means that a request was withdrawn because nothing took it up.
var ErrNoOperator = fmt.Errorf("no operator took the request up within %s, so it was withdrawn and nothing was changed; start one with `nodeshed operator`", TakeUpWithin)

// record creates a removal and waits for an operator's answer, as Submit describes.
func (s *Session) record(ctx context.Context, removal *v1.NodeRemoval, onWait func(string)) (*v1.NodeRemoval, error) {
	removal = removal.DeepCopy()
	// An interrupt must not leave it unknown whether the request exists.
	createCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if err := s.Create(createCtx, removal); err != nil {
		return nil, fmt.Errorf("recording the removal: %w", err)
	}

	hint := time.AfterFunc(slowAfter, func() { onWait(fmt.Sprintf("no operator has answered yet; waiting up to %s for one", TakeUpWithin)) })
	takeUp, cancel := context.WithTimeout(ctx, TakeUpWithin)
	defer cancel()
	removal, err := s.Follow(takeUp, removal, func(r *v1.NodeRemoval) bool { return r.Status.Phase != "" })
	hint.Stop()
	if err != nil {
		withdrawn, withdrawErr := s.withdraw(createCtx, removal)
		switch {
		case withdrawErr != nil:
			return removal, fmt.Errorf("no operator has taken up removal %s, and withdrawing it failed: %w", removal.Name, withdrawErr)
		case withdrawn && errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
			return nil, ErrNoOperator
		case withdrawn:
			return nil, err
		}
	}
	defer func() { hint.Stop() }()
	return s.Follow(ctx, removal, func(r *v1.NodeRemoval) bool {
		hint.Stop()
		hint = time.AfterFunc(slowAfter, func() { onWait("not accepted yet: " + r.Status.Message) })
		return r.Status.Phase != "" && r.Status.Phase != v1.PhasePending
	})
}

// ProbeOperator reports whether an operator serves a namespace. Only asking tells, since one may
// run without a lease or for other namespaces. It asks by a dry run in a cluster that does not exist.
func (s *Session) ProbeOperator(ctx context.Context, namespace string) (bool, error) {
	probe, err := s.record(ctx, &v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "probe-"}, Spec: v1.NodeRemovalSpec{
		Cluster: "nodeshed-probe", Targets: []v1.Target{{Name: "none"}}, DryRun: true, Reason: "is an operator there?", ExpireAfter: &metav1.Duration{Duration: time.Minute},
	}}, func(string) {})
	if err == nil {
		_ = s.Delete(ctx, probe) // it expires in any case
	} else if errors.Is(err, ErrNoOperator) {
		return false, nil
	}
	return err == nil, err
}

// withdraw deletes a removal unless an operator has just taken it up.
func (s *Session) withdraw(ctx context.Context, removal *v1.NodeRemoval) (withdrawn bool, err error) {
	err = retry.OnConflict(func() error {
		latest := &v1.NodeRemoval{}
		if err := s.Get(ctx, client.ObjectKeyFromObject(removal), latest); err != nil || latest.Status.Phase != "" {
			withdrawn = apierrors.IsNotFound(err)
			return client.IgnoreNotFound(err)
		}
		withdrawn = true
		return client.IgnoreNotFound(s.Delete(ctx, latest, client.Preconditions{UID: &latest.UID, ResourceVersion: &latest.ResourceVersion}))
	})
	return withdrawn && err == nil, err
}
