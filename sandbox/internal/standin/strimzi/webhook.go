package strimzi

import (
	"context"
	"net/http"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodeshed/nodeshed/sandbox/internal/standin"
)

var drainCleaner = &standin.Webhook{
	Configuration: "strimzi-drain-cleaner",
	Registration: registrationv1.ValidatingWebhook{
		Name:  "strimzi-drain-cleaner.strimzi.io",
		Rules: standin.EvictionRules(registrationv1.Create, registrationv1.NamespacedScope),
		// Upstream declares no side effects, although it marks the pod.
		SideEffects:    new(registrationv1.SideEffectClassNone),
		FailurePolicy:  new(registrationv1.Ignore),
		TimeoutSeconds: new(int32(5)),
	},
	Admit: admit,
}

func admit(ctx context.Context, c client.Client, e standin.Eviction) (admission.Response, error) {
	pod, required := e.Pod, e.Options.Preconditions
	isBroker := pod.Labels[kindLabel] == kafkaKind.Kind && strings.HasSuffix(pod.Labels[nameLabel], brokerSuffix)
	meansPredecessor := required != nil && required.UID != nil && *required.UID != pod.UID
	if !isBroker || meansPredecessor {
		return standin.Allow(), nil
	}
	// As upstream, this overlooks a dry run that only the Eviction's deleteOptions ask for.
	if !e.DryRun && pod.Annotations[rollAnnotation] != "true" {
		before := pod.DeepCopy()
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, rollAnnotation, "true")
		if err := c.Patch(ctx, pod, client.MergeFrom(before)); err != nil {
			return admission.Response{}, err
		}
	}
	var k kafka
	if err := c.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: pod.Labels[clusterLabel]}, &k); err != nil || k.Spec.Sandbox.Legacy {
		return standin.Allow(), err
	}
	return standin.Deny(http.StatusInternalServerError, "The pod will be rolled by the Strimzi Cluster Operator"), nil
}
