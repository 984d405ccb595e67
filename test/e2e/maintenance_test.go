package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

const scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

// awaitMaintenance waits until a node's conditions have some text, or with none until it has no such conditions.
func awaitMaintenance(p *rig.Pool, m rig.Machine, text string) (node *corev1.Node) {
	p.T.Helper()
	rig.Eventually(p.T, "the conditions of "+m.Node, func() error {
		node = p.Node(m)
		ours := slices.DeleteFunc(slices.Clone(node.Status.Conditions), func(c corev1.NodeCondition) bool { return c.Type != "Drained" && c.Type != "MaintenanceInProgress" })
		return rig.Unless((text == "" && len(ours) == 0) || (text != "" && len(ours) == 2 && strings.Contains(ours[0].Message, text)), "it has %v", ours)
	})
	return node
}

func TestADrainedNodeSaysWhoWhyAndUntilWhen(t *testing.T) {
	t.Parallel()
	for _, c := range bothControllers() {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			p := c.NewPool(t, 1)
			who := p.Begin("drain", p.M[0].Node, "--for", "2h", "--reason", "new disk").End(v1.PhaseSucceeded).Spec.RequestedBy
			node := awaitMaintenance(p, p.M[0], "drained by "+who+" until ")
			rig.Equal(t, "it knows who, and keeps autoscalers away", []any{who != "", node.Annotations[scaleDownDisabled]}, "[true true]")
			p.Run("get", "machines").Want(t, 0, "drained by "+who+" until ", "new disk")

			// Whoever uncordons it ends the maintenance.
			p.Uncordon(p.M[0])
			awaitMaintenance(p, p.M[0], "")
			p.Await("the machine's note to go", func(m rig.Machine) bool { return m.Annotations[v1.AnnotationMaintenance] == "" })
			p.Expect(rig.Outcome{})
			rig.Equal(t, "what is left", []string{p.Node(p.M[0]).Annotations[scaleDownDisabled], p.Machines()[0].Annotations["node.machine.sapcloud.io/preserve"]}, "[ ]")
		})
	}
}

func TestAtTheEndOfAMaintenanceOnlyAReadyNodeIsUncordoned(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 2)
	ready, dead := p.M[0], p.M[1]
	p.Order(t, "stop-vm", dead.Name)
	p.Begin("drain", ready.Node, dead.Node, "--for", "1s").End(v1.PhaseSucceeded)
	rig.Eventually(t, "the uncordon", func() error { return rig.Unless(rig.Usable(p.Node(ready)), "it is cordoned") })
	rig.Equal(t, "the dead node is cordoned", awaitMaintenance(p, dead, "still cordoned since it is not ready").Spec.Unschedulable, true)
	doctor(t, drains).one(t, "stuck", dead.Node, "not ready")
	p.Expect(rig.Outcome{Cordoned: p.M[1:]})
}

func TestAHealthCheckLeavesANodeInMaintenanceAlone(t *testing.T) {
	t.Parallel()
	p := drains.NewPool(t, 2)
	drained, other := p.M[0], p.M[1]
	p.Kubectl(fmt.Sprintf(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineHealthCheck, metadata: {name: %s}, spec: {clusterName: drains,
		selector: {matchLabels: {%s: %[1]s}}, checks: {unhealthyNodeConditions: [{type: Ready, status: Unknown, timeoutSeconds: 1}]}}}`, p.Name, rig.PoolLabel), "apply", "-f", "-").Want(t, 0)
	p.Begin("drain", drained.Node).End(v1.PhaseSucceeded)
	// Once the health check has replaced the machine that died second, it has passed over the first.
	p.Order(t, "stop-vm", drained.Name)
	p.Order(t, "stop-vm", other.Name)
	p.Await("a new machine", p.IsNew)
	p.Expect(rig.Outcome{Gone: p.M[1:], Created: 1, Cordoned: p.M[:1]})
}
