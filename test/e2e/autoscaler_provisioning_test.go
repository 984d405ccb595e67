package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/autoscaler/wire"
	"github.com/nodeshed/nodeshed/test/rig"
)

func templateOf(rpc *rig.Provider, p *rig.Pool) *corev1.Node {
	t, node := p.T, &corev1.Node{}
	t.Helper()
	rig.Eventually(t, "the template", func() error {
		template, err := rpc.NodeGroupTemplateNodeInfo(t.Context(), &wire.GroupQuery{Id: p.Name})
		rig.Equal(t, "the template for older clients", template.GetOlder(), template.GetNode())
		return errors.Join(err, node.Unmarshal(template.GetNode()))
	})
	return node
}

func (s *scaled) template(t *testing.T) {
	node := templateOf(s.rpc, s.stock)
	has := node.Status.Allocatable
	rig.Equal(t, "its CPU, memory and pods", fmt.Sprint(has.Cpu(), has.Memory(), has.Pods()), "4 16Gi 110")
	rig.Equal(t, "its pool's label", node.Labels[rig.PoolLabel], s.stock.Name)
	rig.Equal(t, "the target size", s.rpc.Size(s.stock), 0)
}

func (s *scaled) placeholders(t *testing.T) {
	p := s.stock
	rig.Check(t, s.rpc.Increase(p, 2))
	var instances []*wire.Instance
	rig.Eventually(t, "both machines to fail", func() error {
		instances = s.rpc.Instances(p)
		return rig.Unless(len(instances) == 2 && len(p.Machines()) == 2 &&
			!slices.ContainsFunc(instances, func(i *wire.Instance) bool { return i.GetStatus().GetFailure() == nil }), "there are %v", instances)
	})
	p.TakeStock()
	id, state := instances[1].GetId(), instances[1].GetStatus()
	rig.Equal(t, "the state", fmt.Sprint(state.GetState(), state.GetFailure().GetClass()), "STATE_CREATING FAILURE_CLASS_OUT_OF_RESOURCES")
	rig.Equal(t, "the code", state.GetFailure().GetCode(), map[bool]string{false: "InsufficientCapacity", true: "ResourceExhausted"}[p.Gardener()])
	node := &wire.Node{Name: id, ProviderId: id}
	rig.Equal(t, "its group", rig.Must(s.rpc.NodeGroupForNode(t.Context(), &wire.NodeQuery{Node: node}))(t).GetGroup().GetId(), p.Name)

	rig.Check(t, s.rpc.Delete(t.Context(), p, node))
	steady := s.watchSize(p, 1)
	s.removal(t, p.M[1]).End(v1.PhaseSucceeded)
	rig.Check(t, s.rpc.Delete(t.Context(), p, node))
	steady()
	// The ledger knows nothing of a machine that had no VM.
	left := p.Machines()
	if len(left) != 1 || left[0].UID != p.M[0].UID || left[0].Deleting || p.Size() != 1 {
		t.Errorf("the pool has %+v at a size of %d, want only %s", left, p.Size(), p.M[0].Name)
	}
}

func (s *scaled) takeBack(t *testing.T) {
	p := s.slow
	rig.Check(t, s.rpc.Increase(p, 1))
	rig.Eventually(t, "a VM that does not join", func() error {
		states := s.states(p)
		return rig.Unless(len(states) == 1 && !strings.HasPrefix(states[0], "nodeshed://") && strings.HasSuffix(states[0], "CREATING"), "there are %v", states)
	})
	m := p.Machines()[0]

	// The second machine is never created.
	halt := func(value string) {
		if p.Gardener() {
			p.Patch(t, rig.SetKind, m.Set, fmt.Sprintf(`{"metadata":{"labels":{%q:%s}}}`, rig.FenceLabel, value))
		} else {
			p.Patch(t, rig.DeploymentKind, p.Name, fmt.Sprintf(`{"metadata":{"annotations":{"cluster.x-k8s.io/paused":%s}}}`, value))
		}
	}
	halt(`"true"`)
	rig.Check(t, s.rpc.Increase(p, 1))
	rig.WantCode(t, s.rpc.Decrease(p, -3), codes.FailedPrecondition, "waits for only 2 machines")
	rig.Check(t, s.rpc.Decrease(p, -1))
	rig.Equal(t, "the size", p.Size(), 1)
	rig.Equal(t, "removals", len(s.removals(t, m)), 0)
	if p.Gardener() {
		p.AwaitRest() // or the set may still have the higher size
	}
	halt("null")

	rig.Eventually(t, "the provider to see the pool go on", func() error { return s.rpc.Decrease(p, -1) })
	steady := s.watchSize(p, 0)
	s.removal(t, m).End(v1.PhaseSucceeded)
	p.Expect(rig.Outcome{Gone: []rig.Machine{m}, Created: 1})
	steady()
}
