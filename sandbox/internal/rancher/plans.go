package rancher

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
)

// readPlans returns the plan Secrets by their machines.
func (p planner) readPlans(ctx context.Context, c *Cluster) (map[string]*corev1.Secret, error) {
	var list corev1.SecretList
	err := p.client.List(ctx, &list, client.InNamespace(c.Namespace), client.MatchingLabels{clusterLabel: c.Name})
	plans := map[string]*corev1.Secret{}
	for _, plan := range list.Items {
		plans[plan.Labels[machineNameLabel]] = &plan
	}
	return plans, err
}

// writePlans gives each machine a plan Secret, which goes with it, and marks the init node's.
func (p planner) writePlans(ctx context.Context, c *Cluster, machines []clusterv1.Machine, plans map[string]*corev1.Secret) error {
	marked := map[string]bool{}
	for machine, plan := range plans {
		marked[machine] = plan.Labels[initNodeLabel] != ""
	}
	for _, m := range machines {
		if plans[m.Name] == nil && m.DeletionTimestamp.IsZero() {
			if err := kube.Ensure(ctx, p.client, newPlan(&m)); err != nil {
				return err
			}
		}
	}

	elected := elect(machines, marked, c.Labels[pinLabel])
	if elected == "" {
		return nil
	}
	if err := p.writeJoins(ctx, machines, plans, elected); err != nil {
		return err
	}
	// Old marks go first, so that there are never two.
	for machine, plan := range plans {
		if marked[machine] && machine != elected {
			before := plan.DeepCopy()
			delete(plan.Labels, initNodeLabel)
			return patchUnchanged(ctx, p.client, before, plan)
		}
	}
	plan := plans[elected]
	if plan == nil || marked[elected] {
		return nil
	}
	before := plan.DeepCopy()
	plan.Labels[initNodeLabel] = "true"
	return patchUnchanged(ctx, p.client, before, plan)
}

// elect names the init node: the pinned machine and no other, or else the
// present one, or else the first that can be. It is empty if there is none.
func elect(machines []clusterv1.Machine, marked map[string]bool, pin string) (elected string) {
	for _, m := range machines {
		fit := m.Labels[etcdLabel] != "" && m.DeletionTimestamp.IsZero() && m.Spec.ProviderID != ""
		switch {
		case pin != "":
			if m.Labels[machineIDLabel] == pin {
				return m.Name
			}
		case fit && marked[m.Name]:
			return m.Name
		case fit && elected == "":
			elected = m.Name
		}
	}
	return elected
}

func newPlan(m *clusterv1.Machine) *corev1.Secret {
	labels := maps.Clone(m.Labels)
	labels[machineNameLabel] = m.Name
	// Rancher labels the Secret before a pool's machine has reported its ID.
	if m.Spec.InfrastructureRef.Kind != cloud.CustomMachineKind.Kind {
		delete(labels, machineIDLabel)
	}
	return &corev1.Secret{Type: planSecretType, ObjectMeta: metav1.ObjectMeta{
		Namespace: m.Namespace, Name: joinName(m.Name, "machine", "plan"), Labels: labels,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: "Machine", Name: m.Name, UID: m.UID}},
	}}
}
