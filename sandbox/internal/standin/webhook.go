package standin

import (
	"context"
	"encoding/json"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
)

// Webhook is an operator's validating webhook on pods/eviction.
type Webhook struct {
	// Configuration is upstream's name for the ValidatingWebhookConfiguration.
	Configuration string
	// Registration is upstream's entry in it, without a clientConfig.
	Registration registrationv1.ValidatingWebhook
	// Admit answers an eviction. An error counts as a failed call, to which the failurePolicy applies.
	Admit func(context.Context, client.Client, Eviction) (admission.Response, error)
}

// Eviction is a request to evict a pod that exists.
type Eviction struct {
	Pod     *corev1.Pod
	Options metav1.DeleteOptions
	// DryRun is the request's own parameter. A client can also ask for a dry run in Options.
	DryRun bool
}

// Allow lets an eviction go on to the pod's budget.
func Allow() admission.Response { return admission.Allowed("") }

// Deny refuses an eviction. Neither upstream gives a reason beside its code.
func Deny(code int32, message string) admission.Response {
	return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &metav1.Status{Code: code, Message: message}}}
}

// EvictionRules matches pods/eviction.
func EvictionRules(operation registrationv1.OperationType, scope registrationv1.ScopeType) []registrationv1.RuleWithOperations {
	return []registrationv1.RuleWithOperations{{
		Operations: []registrationv1.OperationType{operation},
		Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/eviction"}, Scope: &scope},
	}}
}

// configuration keeps to the workload's namespace unless told otherwise, since tests share an API server.
func (hook *Webhook) configuration(w fleetfile.Workload, url string, ca []byte) *registrationv1.ValidatingWebhookConfiguration {
	name, entry := hook.Configuration, *hook.Registration.DeepCopy()
	entry.ClientConfig, entry.AdmissionReviewVersions = registrationv1.WebhookClientConfig{URL: &url, CABundle: ca}, []string{"v1"}
	if !w.ClusterWideWebhook {
		name += "-" + w.Namespace
		entry.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: w.Namespace}}
	}
	return &registrationv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}, Webhooks: []registrationv1.ValidatingWebhook{entry}}
}

func (h *Host) serve(hook *Webhook) (url string, err error) {
	return h.Credentials.ServeTLS(h.Life, reviewer{hook, h.Client}, h.Fail)
}

type reviewer struct {
	hook   *Webhook
	client client.Client
}

func (r reviewer) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(req.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "the body is not an AdmissionReview", http.StatusBadRequest)
		return
	}
	answer, err := r.admit(req.Context(), review.Request)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	answer.UID = review.Request.UID
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: &answer.AdmissionResponse})
}

func (r reviewer) admit(ctx context.Context, req *admissionv1.AdmissionRequest) (admission.Response, error) {
	var eviction policyv1.Eviction
	if err := json.Unmarshal(req.Object.Raw, &eviction); err != nil {
		return admission.Response{}, err
	}
	var pod corev1.Pod
	if err := r.client.Get(ctx, client.ObjectKey{Namespace: req.Namespace, Name: req.Name}, &pod); err != nil {
		return Allow(), client.IgnoreNotFound(err)
	}
	return r.hook.Admit(ctx, r.client, Eviction{
		Pod: &pod, Options: ptr.Deref(eviction.DeleteOptions, metav1.DeleteOptions{}), DryRun: ptr.Deref(req.DryRun, false),
	})
}
