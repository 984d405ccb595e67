package rancher

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	oldconditions "sigs.k8s.io/cluster-api/util/conditions/deprecated/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const reconciled = "Reconciled"

// writeConditions says on each machine, and on the Cluster, what the planner waits for.
func (p planner) writeConditions(ctx context.Context, c *Cluster, machines []clusterv1.Machine) error {
	updated := Condition{Type: "Updated", Status: metav1.ConditionTrue}
	for i := range machines {
		m := &machines[i]
		if !hasJoined(m) {
			continue
		}
		condition := metav1.Condition{Type: reconciled, Status: metav1.ConditionTrue, Reason: reconciled, Message: p.awaited(m)}
		if condition.Message != "" {
			condition.Status, condition.Reason = metav1.ConditionUnknown, "Waiting"
			updated.Status, updated.Reason, updated.Message = metav1.ConditionUnknown, "Waiting", "configuring node(s) "+m.Name+": "+condition.Message
		}
		if have := reconciledOf(m); have.Status == condition.Status && have.Message == condition.Message {
			continue
		}
		before := m.DeepCopy()
		if c.older() {
			// Cluster API shows these as status.conditions in v1beta1.
			oldconditions.Set(m, &clusterv1.Condition{Type: reconciled, Status: corev1.ConditionStatus(condition.Status), Reason: condition.Reason, Message: condition.Message})
		} else {
			meta.SetStatusCondition(&m.Status.Conditions, condition)
		}
		if err := unlessChanged(p.client.Status().Patch(ctx, m, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))); err != nil {
			return err
		}
	}
	return report(ctx, p.client, c, func(s *Status) { s.set(updated) })
}

func reconciledOf(m *clusterv1.Machine) metav1.Condition {
	if old := oldconditions.Get(m, reconciled); old != nil {
		return metav1.Condition{Status: metav1.ConditionStatus(old.Status), Message: old.Message}
	}
	if c := meta.FindStatusCondition(m.Status.Conditions, reconciled); c != nil {
		return *c
	}
	return metav1.Condition{}
}

func (s *Status) set(c Condition) {
	if i := slices.IndexFunc(s.Conditions, func(have Condition) bool { return have.Type == c.Type }); i >= 0 {
		s.Conditions[i] = c
	} else {
		s.Conditions = append(s.Conditions, c)
	}
}
