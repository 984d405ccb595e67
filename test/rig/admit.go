package rig

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
)

// Admit has the real API server ask a webhook about each creation that the rule matches in a namespace. Dry runs pass.
// It returns once the webhook has refused one that probe makes under the given name.
func Admit(t testing.TB, api kubernetes.Interface, namespace string, rule registrationv1.Rule,
	probe func(name string) error, answer func(abandoned <-chan struct{}) *admissionv1.AdmissionResponse) {
	t.Helper()
	var live atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return
		}
		if review.Response = (&admissionv1.AdmissionResponse{}); review.Request.Name == "probe" {
			live.Store(true)
		} else if ptr.Deref(review.Request.DryRun, false) {
			review.Response.Allowed = true
		} else {
			review.Response = answer(r.Context().Done())
		}
		review.Response.UID = review.Request.UID
		_ = json.NewEncoder(w).Encode(review)
	}))
	t.Cleanup(server.Close)
	hooks := api.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	Must(hooks.Create(t.Context(), &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: namespace},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "hook.test.invalid", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone), TimeoutSeconds: new(int32(30)),
			ClientConfig:      registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: CertificateOf(server)},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
			Rules:             []registrationv1.RuleWithOperations{{Operations: []registrationv1.OperationType{registrationv1.Create}, Rule: rule}},
		}},
	}, metav1.CreateOptions{}))(t)
	t.Cleanup(func() { _ = hooks.Delete(context.Background(), namespace, metav1.DeleteOptions{}) })
	Eventually(t, "the webhook to be called", func() error {
		err := probe("probe")
		return Unless(live.Load(), "a probe got %v", err)
	})
}
