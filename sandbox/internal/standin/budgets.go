package standin

import (
	"context"
	"fmt"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// Budget is an operator's PodDisruptionBudget. It is always a count of minAvailable, since
// the other bounds need a scale subresource on the pods' controller.
type Budget struct {
	Namespace, Name string
	Labels          labels.Set
	Owners          []metav1.OwnerReference
	Selector        labels.Set
	MinAvailable    int32
}

func (b Budget) object() *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: b.Name}}
}

// Enforce creates the budget, or reverts an edit of it.
func (b Budget) Enforce(ctx context.Context, c client.Client) error {
	pdb := b.object()
	_, err := controllerutil.CreateOrPatch(ctx, c, pdb, func() error {
		pdb.Labels, pdb.OwnerReferences = b.Labels, b.Owners
		pdb.Spec = policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(b.MinAvailable)), Selector: &metav1.LabelSelector{MatchLabels: b.Selector}}
		return nil
	})
	return err
}

// Delete deletes the budget, if it exists.
func (b Budget) Delete(ctx context.Context, c client.Client) error {
	return client.IgnoreNotFound(c.Delete(ctx, b.object()))
}

// BudgetsCounted returns nil once each budget of a namespace counts those of these pods that it covers.
func BudgetsCounted(ctx context.Context, c client.Reader, namespace string, pods Pods) error {
	var budgets policyv1.PodDisruptionBudgetList
	if err := c.List(ctx, &budgets, client.InNamespace(namespace)); err != nil {
		return err
	}
	for _, pdb := range budgets.Items {
		selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
		if err != nil {
			return err
		}
		var covered Pods
		for _, pod := range pods {
			if selector.Matches(labels.Set(pod.Labels)) {
				covered = append(covered, pod)
			}
		}
		if pdb.Status.CurrentHealthy < covered.Serving() {
			return fmt.Errorf("budget %s counts %d of %d pods", pdb.Name, pdb.Status.CurrentHealthy, covered.Serving())
		}
	}
	return nil
}
