package request

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/retry"
	"github.com/nodeshed/nodeshed/internal/text"
)

const (
	// TakeUpWithin is how long an operator gets to answer before it counts as absent.
	TakeUpWithin = 10 * time.Second
	slowAfter    = 2 * time.Second
)

// ErrNoOperator means that a request was withdrawn because nothing took it up.
var ErrNoOperator = fmt.Errorf("no operator took the request up within %s, so it was withdrawn and nothing was changed; start one with `nodeshed operator`", TakeUpWithin)

// kind is what record needs to know of one kind of request.
type kind[R client.Object] struct {
	noun   string
	object func() R
	list   func() client.ObjectList
	answer func(R) answer
}

// answer is the part of a status that all kinds have.
type answer struct {
	phase   v1.Phase
	message string
	plan    *v1.Plan
}

var (
	removals = kind[*v1.NodeRemoval]{"removal", func() *v1.NodeRemoval { return &v1.NodeRemoval{} }, func() client.ObjectList { return &v1.NodeRemovalList{} },
		func(r *v1.NodeRemoval) answer { return answer{r.Status.Phase, r.Status.Message, r.Status.Plan} }}
	rotations = kind[*v1.NodeRotation]{"rotation", func() *v1.NodeRotation { return &v1.NodeRotation{} }, func() client.ObjectList { return &v1.NodeRotationList{} },
		func(r *v1.NodeRotation) answer { return answer{r.Status.Phase, r.Status.Message, r.Status.Plan} }}
	changes = kind[*v1.ClusterChange]{"change", func() *v1.ClusterChange { return &v1.ClusterChange{} }, func() client.ObjectList { return &v1.ClusterChangeList{} },
		func(c *v1.ClusterChange) answer { return answer{phase: c.Status.Phase, message: c.Status.Message} }}
)

// strict makes the API server refuse a field that older CRDs lack. It would otherwise drop a window or a check in silence.
var strict = client.FieldValidation(metav1.FieldValidationStrict)

// createOptions let a removal do without its requester, which is all that most would lose to older CRDs.
func createOptions(request client.Object) []client.CreateOption {
	if r, ok := request.(*v1.NodeRemoval); ok && len(r.Spec.Windows) == 0 && r.Spec.UncordonAfter == nil && r.Spec.PodSelector == "" {
		return nil
	}
	return []client.CreateOption{strict}
}

// explainUnknownField goes by the API server's words, since it has no reason code for this.
func explainUnknownField(err error) error {
	if err != nil && strings.Contains(err.Error(), "unknown field") {
		return fmt.Errorf("the installed CRDs are older than this command, so upgrade them with `nodeshed install`: %w", err)
	}
	return err
}

// record creates a request, which it fills in, and waits for an operator's answer, as Submit describes.
func record[R client.Object](ctx context.Context, s *Session, k kind[R], request R, onWait func(string)) (R, error) {
	var none R
	// An interrupt must not leave it unknown whether the request exists.
	createCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if err := s.Create(createCtx, request, createOptions(request)...); err != nil {
		return none, fmt.Errorf("recording the %s: %w", k.noun, explainUnknownField(err))
	}

	hint := time.AfterFunc(slowAfter, func() { onWait(fmt.Sprintf("no operator has answered yet; waiting up to %s for one", TakeUpWithin)) })
	takeUp, cancel := context.WithTimeout(ctx, TakeUpWithin)
	defer cancel()
	request, err := follow(takeUp, s, request, k.list(), func(r R) bool { return k.answer(r).phase != "" })
	hint.Stop()
	if err != nil {
		withdrawn, withdrawErr := withdraw(createCtx, s, k, client.ObjectKeyFromObject(request))
		switch {
		case withdrawErr != nil:
			return request, fmt.Errorf("no operator has taken up %s %s, and withdrawing it failed: %w", k.noun, request.GetName(), withdrawErr)
		case withdrawn && errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
			return none, ErrNoOperator
		case withdrawn:
			return none, err
		}
	}
	defer func() { hint.Stop() }()
	return follow(ctx, s, request, k.list(), func(r R) bool {
		got := k.answer(r)
		hint.Stop()
		hint = time.AfterFunc(slowAfter, func() { onWait("not accepted yet: " + got.message) })
		return got.phase != "" && got.phase != v1.PhasePending
	})
}

// withdraw deletes a request unless an operator has just taken it up. Someone who may not delete cancels it.
func withdraw[R client.Object](ctx context.Context, s *Session, k kind[R], key client.ObjectKey) (withdrawn bool, err error) {
	err = retry.OnConflict(func() error {
		latest := k.object()
		if err := s.Get(ctx, key, latest); err != nil || k.answer(latest).phase != "" {
			withdrawn = apierrors.IsNotFound(err)
			return client.IgnoreNotFound(err)
		}
		withdrawn = true
		err := s.Delete(ctx, latest, client.Preconditions{UID: new(latest.GetUID()), ResourceVersion: new(latest.GetResourceVersion())})
		if _, final := client.Object(latest).(*v1.ClusterChange); apierrors.IsForbidden(err) && !final {
			cancel := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"cancel":true}}`, latest.GetResourceVersion())
			err = s.Patch(ctx, latest, client.RawPatch(types.MergePatchType, cancel))
		}
		return client.IgnoreNotFound(err)
	})
	return withdrawn && err == nil, err
}

// askOperator has the operator plan a draft by a dry run, as it may reach a cluster that the user cannot.
func askOperator[R client.Object](ctx context.Context, s *Session, d *Draft, k kind[R], dry R) {
	dry, err := record(ctx, s, k, dry, func(string) {})
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && !LacksRights(err) && strings.Contains(err.Error(), " denied ") {
		d.denied = &Denied{status.ErrStatus.Message}
	}
	if err != nil {
		d.unchecked = fmt.Errorf("%w; asking the operator failed too: %w", d.unchecked, err)
		return
	}
	_ = s.Delete(ctx, dry) // it expires in any case
	made := k.answer(dry).plan
	switch {
	case made != nil && (made.PodsChecked || !slices.ContainsFunc(made.Refusals, func(r v1.Refusal) bool { return r.Guard == v1.GuardUnreachable })):
		d.Plan, d.unchecked = made, nil
	default:
		d.unchecked = fmt.Errorf("%w; nor can the operator", d.unchecked)
	}
}

// ProbeOperator reports whether an operator serves a namespace. Only asking tells, since one may
// run without a lease or for other namespaces. It asks by a dry run in a cluster that does not exist.
func (s *Session) ProbeOperator(ctx context.Context, namespace string) (bool, error) {
	probe, err := record(ctx, s, removals, &v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "probe-"}, Spec: v1.NodeRemovalSpec{
		Cluster: "nodeshed-probe", Targets: []v1.Target{{Name: "none"}}, DryRun: true, Reason: "is an operator there?", ExpireAfter: &metav1.Duration{Duration: time.Minute},
	}}, func(string) {})
	if err == nil {
		_ = s.Delete(ctx, probe) // it expires in any case
	} else if errors.Is(err, ErrNoOperator) {
		return false, nil
	}
	return err == nil, err
}

// whoAmI is empty where the API server does not say. That is no reason to refuse a request.
func (s *Session) whoAmI(ctx context.Context) string {
	review := &authenticationv1.SelfSubjectReview{}
	if s.Create(ctx, review) != nil {
		return ""
	}
	return text.Clip(review.Status.UserInfo.Username, 253)
}
