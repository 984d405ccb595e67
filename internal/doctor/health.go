package doctor

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/workload"
)

func (e *exam) unreadable() {
	for _, problem := range e.Cluster.Unreadable {
		e.report(Finding{Check: CheckUnreadable, Object: "cluster " + e.Cluster.Name, Message: problem})
	}
}

func (e *exam) deadNodes() {
	for _, m := range e.Cluster.Machines {
		if !m.Joined() || m.Deleting {
			continue
		}
		f := Finding{Check: CheckNode, Object: "machine " + m.Name, Remedies: v1.Remedies{fleet.Manually("fix it"), fleet.ByReplacing("", m.Name)}}
		if pool := e.Cluster.Pool(m.Pool); pool != nil && e.Cluster.Access.Local && !pool.Change.Supported() {
			f.Remedies = manually("fix it", "have its provider replace it")
		}
		f.Message, f.Note = e.unhealthyReason(m)
		if f.Message != "" {
			e.report(f)
		}
	}
}

// unhealthyReason also reports whether that may yet pass by itself.
func (e *exam) unhealthyReason(m *fleet.Machine) (what string, mayPass bool) {
	if e.Workload != nil {
		node := e.Workload.NodeOf(m.MachineRef)
		if node == nil {
			return "has joined as node " + m.Node + ", and that Node is gone", false
		}
		i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
		if readiness := workload.Readiness(node); i >= 0 && readiness != corev1.ConditionTrue {
			ready := node.Status.Conditions[i]
			// Kubernetes has given a silent kubelet its grace period already.
			recent := readiness == corev1.ConditionFalse && e.now.Sub(ready.LastTransitionTime.Time) < e.staleAfter
			return fmt.Sprintf("node %s has not been ready for %s: %s", node.Name, text.Age(ready.LastTransitionTime.Time, e.now), text.Clip(ready.Message, 300)), recent
		}
	}
	if m.Ailment != "" {
		return "its platform calls it unhealthy: " + m.Ailment, true
	}
	return "", false
}
