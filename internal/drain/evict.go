package drain

import (
	"context"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/nodeshed/nodeshed/internal/verdict"
)

// Outcome is what came of asking a pod to leave.
type Outcome int

const (
	// Accepted means that the pod is leaving, or gone.
	Accepted Outcome = iota
	// Denied means that its budget said no, and is worth asking again when that changes.
	Denied
	// Outdated means that the name is now another pod's, or the pod changed meanwhile.
	Outdated
	// Failed means anything else: throttling, a webhook, two budgets, no answer.
	Failed
	// Withheld means that it was not asked, because the cache that spoke for it is behind.
	Withheld
)

// Evict asks the Eviction API to remove this very pod, once.
func Evict(ctx context.Context, api kubernetes.Interface, pod *corev1.Pod, grace *time.Duration) (Outcome, error) {
	return evict(ctx, api, request{pod: verdict.Pod{Pod: pod}, grace: grace})
}

func evict(ctx context.Context, api kubernetes.Interface, r request) (Outcome, error) {
	pod, opts := r.pod.Pod, deleteOptions(r.pod.Pod, r.grace)
	if r.surged {
		// A cancel changes the pod before it takes the extra replica back, so this eviction cannot land after that.
		opts.Preconditions.ResourceVersion = &pod.ResourceVersion
	}
	err := eviction(api, pod, opts).Do(ctx).Error()
	switch {
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		// Such a namespace takes no evictions, and all its pods are going anyway.
		return Delete(ctx, api, pod, r.grace)
	case apierrors.IsTooManyRequests(err) && apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause):
		return Denied, err
	}
	return outcomeOf(err)
}

func eviction(api kubernetes.Interface, pod *corev1.Pod, opts metav1.DeleteOptions) *rest.Request {
	return api.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: &opts}).
		// client-go would sleep on Retry-After, ten times over.
		MaxRetries(0)
}

// Delete removes this very pod, past its budgets.
func Delete(ctx context.Context, api kubernetes.Interface, pod *corev1.Pod, grace *time.Duration) (Outcome, error) {
	return outcomeOf(api.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, deleteOptions(pod, grace)))
}

func outcomeOf(err error) (Outcome, error) {
	switch {
	case verdict.DenialOf(err) != nil:
		// A webhook may deny with any code, 404 too.
		return Failed, err
	case err == nil, apierrors.IsNotFound(err):
		return Accepted, nil
	case apierrors.IsConflict(err):
		return Outdated, err
	}
	return Failed, err
}

func deleteOptions(pod *corev1.Pod, grace *time.Duration) metav1.DeleteOptions {
	opts := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}}
	if grace != nil {
		// Zero would drop the pod's record while it still runs, and a StatefulSet would start a duplicate.
		opts.GracePeriodSeconds = new(max(int64(math.Ceil(grace.Seconds())), 1))
	}
	return opts
}
