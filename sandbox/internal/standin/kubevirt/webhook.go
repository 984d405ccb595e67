package kubevirt

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodeshed/nodeshed/sandbox/internal/standin"
)

var interceptor = &standin.Webhook{
	Configuration: "virt-api-validator",
	Registration: registrationv1.ValidatingWebhook{
		Name:  "virt-launcher-eviction-interceptor.kubevirt.io",
		Rules: standin.EvictionRules(registrationv1.OperationAll, registrationv1.AllScopes),
		// Upstream has no objectSelector: only this expression keeps it from other pods.
		MatchConditions: []registrationv1.MatchCondition{{Name: "only-vms", Expression: `object.metadata.name.startsWith("virt-launcher")`}},
		SideEffects:     new(registrationv1.SideEffectClassNoneOnDryRun),
		FailurePolicy:   new(registrationv1.Fail),
		TimeoutSeconds:  new(int32(10)),
	},
	Admit: admit,
}

func admit(ctx context.Context, c client.Client, e standin.Eviction) (admission.Response, error) {
	name := e.Pod.Annotations[domainAnnotation]
	if e.Pod.Labels[appLabel] != launcher || name == "" || podutil.IsPodTerminal(e.Pod) {
		return standin.Allow(), nil
	}
	return standin.Deny(http.StatusTooManyRequests, evacuate(ctx, c, name, e)), nil
}

// evacuate marks a VM for migration if it can, and returns upstream's words for what happened.
func evacuate(ctx context.Context, c client.Client, name string, e standin.Eviction) string {
	var vmi instance
	if err := c.Get(ctx, client.ObjectKey{Namespace: e.Pod.Namespace, Name: name}, &vmi); err != nil {
		return "kubevirt failed getting the vmi: " + err.Error()
	}
	triggered := fmt.Sprintf("Eviction triggered evacuation of VMI %q", vmi.Namespace+"/"+vmi.Name)
	switch {
	case vmi.Spec.NotMigratable:
		return "VMI " + vmi.Name + " is configured with an eviction strategy but is not live-migratable"
	case vmi.Status.EvacuationNodeName != "":
		return "Evacuation in progress: " + triggered
	case vmi.Status.NodeName != e.Pod.Spec.NodeName:
		return "Eviction request for target Pod"
	case e.DryRun || slices.Contains(e.Options.DryRun, metav1.DryRunAll):
		return triggered
	}
	before := vmi.DeepCopy()
	vmi.Status.EvacuationNodeName = vmi.Status.NodeName
	if err := c.Patch(ctx, &vmi, client.MergeFrom(before)); err != nil {
		return "kubevirt failed marking the vmi for eviction: " + err.Error()
	}
	return triggered
}
