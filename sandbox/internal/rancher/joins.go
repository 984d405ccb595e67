package rancher

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

func isServer(m *clusterv1.Machine) bool {
	return m.Labels[etcdLabel] != "" || m.Labels[controlPlaneLabel] != ""
}

func hasJoined(m *clusterv1.Machine) bool {
	return m.Status.NodeRef.IsDefined() && m.DeletionTimestamp.IsZero()
}

func joinURL(m *clusterv1.Machine) string { return "https://" + m.Name + ":9345" }

// awaited is what the planner waits for on a machine, in Rancher's words.
func (p planner) awaited(m *clusterv1.Machine) string {
	if probes := m.Annotations[probesAnnotation]; probes != "" {
		return "waiting for probes: " + probes
	}
	if p.cloud.Stopped(m.Name) {
		return "waiting for plan to be applied"
	}
	return ""
}

// writeJoins joins the servers to the init node, and the workers to a control-plane machine.
// Workers get new plans one at a time, and one that is down counts as that one, so the others stay as they are.
func (p planner) writeJoins(ctx context.Context, machines []clusterv1.Machine, plans map[string]*corev1.Secret, initNode string) error {
	var initURL string
	var controlPlanes []string
	workerDown := false
	for i := range machines {
		m := &machines[i]
		if m.Name == initNode {
			initURL = joinURL(m)
		}
		if hasJoined(m) && m.Labels[controlPlaneLabel] != "" {
			controlPlanes = append(controlPlanes, joinURL(m))
		}
		workerDown = workerDown || (hasJoined(m) && !isServer(m) && p.awaited(m) != "")
	}
	for i := range machines {
		m, plan := &machines[i], plans[machines[i].Name]
		if plan == nil {
			continue
		}
		own, to := "", plan.Annotations[joinedToAnnotation]
		switch {
		case m.Name == initNode:
			own, to = joinURL(m), ""
		case isServer(m):
			own, to = joinURL(m), initURL
		case len(controlPlanes) == 0, slices.Contains(controlPlanes, to):
		case to == "", !workerDown, p.awaited(m) != "":
			to = controlPlanes[0]
		}
		if plan.Annotations[joinURLAnnotation] == own && plan.Annotations[joinedToAnnotation] == to {
			continue
		}
		before := plan.DeepCopy()
		metav1.SetMetaDataAnnotation(&plan.ObjectMeta, joinURLAnnotation, own)
		metav1.SetMetaDataAnnotation(&plan.ObjectMeta, joinedToAnnotation, to)
		if err := patchUnchanged(ctx, p.client, before, plan); err != nil {
			return err
		}
	}
	return nil
}

// anyJoinedTo reports whether a machine's plan still names this server.
func anyJoinedTo(server *clusterv1.Machine, machines []clusterv1.Machine, plans map[string]*corev1.Secret) bool {
	return slices.ContainsFunc(machines, func(m clusterv1.Machine) bool {
		return cmp.Or(plans[m.Name], &corev1.Secret{}).Annotations[joinedToAnnotation] == joinURL(server)
	})
}
