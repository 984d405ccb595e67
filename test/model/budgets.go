package model

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodeshed/nodeshed/test/referee"
)

// chargeLasts is how long a budget counts a pod as disrupted although nobody has deleted it.
const chargeLasts = 2 * time.Minute

// addBudget gives an app a PodDisruptionBudget of its name.
func (w *world) addBudget(app string, minAvailable int32) {
	w.budgets.create(&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: app}, Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: appLabels(app)}, MinAvailable: new(intstr.FromInt32(minAvailable))}})
}

func (w *world) syncBudgets(string) {
	for _, b := range w.budgets.all() {
		s := policyv1.PodDisruptionBudgetStatus{ObservedGeneration: b.Generation, DesiredHealthy: b.Spec.MinAvailable.IntVal}
		for _, pod := range w.livePods(b.Name) {
			s.ExpectedPods++
			if at, charged := b.Status.DisruptedPods[pod.Name]; charged && time.Since(at.Time) < chargeLasts {
				s.DisruptedPods = charge(s.DisruptedPods, pod.Name, at)
			} else if ready(pod) {
				s.CurrentHealthy++
			}
		}
		s.DisruptionsAllowed = max(s.CurrentHealthy-s.DesiredHealthy, 0)
		w.budgets.edit(b.Name, func(b *policyv1.PodDisruptionBudget) { b.Status = s })
	}
}

func charge(disrupted map[string]metav1.Time, pod string, at metav1.Time) map[string]metav1.Time {
	more := map[string]metav1.Time{pod: at}
	maps.Copy(more, disrupted)
	return more
}

// evict is the Eviction API. It charges the budget before it looks at the preconditions.
func (w *world) evict(name string, opts *metav1.DeleteOptions) error {
	pod := w.pods.get(name)
	b := w.budgets.get(pod.Labels["app"])
	if b == nil || deleting(pod) || pod.Status.Phase == corev1.PodPending {
		return w.pods.deleteIf(w.pods.find(name), opts)
	}
	if b.Status.DisruptionsAllowed == 0 {
		err := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
		err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause}}
		return err
	}
	w.budgets.edit(b.Name, func(b *policyv1.PodDisruptionBudget) {
		b.Status.DisruptionsAllowed--
		b.Status.DisruptedPods = charge(b.Status.DisruptedPods, name, timestamp())
	})
	err := w.pods.deleteIf(w.pods.find(name), opts)
	if err != nil {
		w.idly(chargeLasts, func() { w.syncBudgets("") })
	}
	return err
}

// guardBudgets follows the fewest ready pods that each budget's app has from now on.
func (w *world) guardBudgets() {
	for _, b := range w.budgets.all() {
		w.record.Budgets = append(w.record.Budgets, referee.Budget{Name: b.Name, Needed: int(b.Spec.MinAvailable.IntVal), Fewest: count(w.livePods(b.Name), ready)})
	}
	// Its own cache, so that it sees every state that the pods have been in.
	pods := view[*corev1.Pod]{&shelf{append([]*version{}, w.pods.versions...)}}
	w.pods.follow(theCluster, func(c change) {
		pods.from.apply(c)
		for i := range w.record.Budgets {
			b := &w.record.Budgets[i]
			b.Fewest = min(b.Fewest, len(pods.where(func(pod *corev1.Pod) bool { return pod.Labels["app"] == b.Name && ready(pod) })))
		}
	})
}
