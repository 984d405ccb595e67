package rancher

import (
	"context"
	"encoding/json"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// refuseAnnotation on a provisioning Cluster stands for a field that Rancher's webhook has come to reject. Its value is the reason.
const refuseAnnotation = "sandbox.nodeshed.io/webhook-refuses"

// Webhook judges the whole Cluster on every update, whatever the update touches, and on a dry run too.
func Webhook() *admission.Webhook {
	return &admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, req admission.Request) admission.Response {
		var before, after metav1.PartialObjectMetadata
		if json.Unmarshal(req.OldObject.Raw, &before) != nil || json.Unmarshal(req.Object.Raw, &after) != nil {
			return admission.Denied("the Cluster cannot be decoded")
		}
		if why := after.Annotations[refuseAnnotation]; why != "" && before.Annotations[refuseAnnotation] != "" {
			return admission.Denied(why)
		}
		return admission.Allowed("")
	})}
}

// WebhookConfiguration registers Webhook. It fails closed, as Rancher's does.
func WebhookConfiguration(url string, ca []byte) *registrationv1.ValidatingWebhookConfiguration {
	return &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "rancher.cattle.io"},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "rancher.cattle.io.clusters.provisioning.cattle.io", AdmissionReviewVersions: []string{"v1"},
			ClientConfig: registrationv1.WebhookClientConfig{URL: &url, CABundle: ca},
			SideEffects:  new(registrationv1.SideEffectClassNoneOnDryRun), FailurePolicy: new(registrationv1.Fail), TimeoutSeconds: new(int32(30)),
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{clusterKind.Group}, APIVersions: []string{clusterKind.Version}, Resources: []string{"clusters"}},
			}},
		}},
	}
}
