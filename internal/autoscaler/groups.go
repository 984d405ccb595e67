package autoscaler

import (
	"context"
	"maps"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeshed/nodeshed/internal/autoscaler/wire"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/text"
)

// NodeGroups lists the pools that have opted in.
func (p *Provider) NodeGroups(ctx context.Context, _ *wire.Nothing) (*wire.Groups, error) {
	v, err := p.look(ctx)
	if err != nil {
		return nil, err
	}
	all := &wire.Groups{}
	for _, pool := range v.Pools {
		if group := v.group(pool); group != nil {
			all.Groups = append(all.Groups, group)
		}
	}
	return all, nil
}

// NodeGroupForNode returns a node's pool, if that has opted in.
func (p *Provider) NodeGroupForNode(ctx context.Context, q *wire.NodeQuery) (*wire.GroupOfNode, error) {
	v, err := p.look(ctx)
	if err != nil {
		return nil, err
	}
	if m := v.machineOf(q.GetNode()); m != nil {
		return &wire.GroupOfNode{Group: v.group(v.Pool(m.Pool))}, nil
	}
	return &wire.GroupOfNode{}, nil
}

// NodeGroupNodes lists a pool's machines, those without a node too.
func (p *Provider) NodeGroupNodes(ctx context.Context, q *wire.GroupQuery) (*wire.Instances, error) {
	v, pool, err := p.lookAt(ctx, q.GetId())
	if err != nil {
		return nil, err
	}
	removals, err := p.inFlight(ctx, v)
	if err != nil {
		return nil, err
	}
	all, reservations := &wire.Instances{}, plan.Reservations(removals, v.Key)
	for _, m := range v.MachinesOf(pool.Name) {
		all.Instances = append(all.Instances, &wire.Instance{Id: instanceID(m.MachineRef), Status: statusOf(m, reservations[m.UID])})
	}
	return all, nil
}

func statusOf(m *fleet.Machine, reservation plan.Reservation) *wire.Status {
	switch {
	case m.Deleting, reservation.Action.Deletes():
		return &wire.Status{State: wire.State_STATE_DELETING}
	case !m.Provisioning:
		return &wire.Status{State: wire.State_STATE_RUNNING}
	case m.Failure == nil:
		return &wire.Status{State: wire.State_STATE_CREATING}
	}
	failure := &wire.Failure{Code: m.Failure.Code, Message: text.Clip(m.Failure.Message, 1000), Class: wire.FailureClass_FAILURE_CLASS_OTHER}
	if m.Failure.OutOfResources {
		failure.Class = wire.FailureClass_FAILURE_CLASS_OUT_OF_RESOURCES
	}
	return &wire.Status{State: wire.State_STATE_CREATING, Failure: failure}
}

// NodeGroupTemplateNodeInfo describes a pool's next node, which lets it grow from zero.
func (p *Provider) NodeGroupTemplateNodeInfo(ctx context.Context, q *wire.GroupQuery) (*wire.Template, error) {
	v, pool, err := p.lookAt(ctx, q.GetId())
	if err != nil {
		return nil, err
	}
	shape, err := v.Driver.ReadShape(ctx, v.Key, pool)
	if err != nil || shape.Capacity.Cpu().IsZero() || shape.Capacity.Memory().IsZero() {
		if pool.Desired == 0 {
			p.log.Error(err, "The pool cannot grow from zero, because the CPU and memory of its nodes are unknown", "pool", pool.Name)
		}
		// Any other code would stop the autoscaler for every pool.
		return nil, status.Errorf(codes.Unimplemented, "the CPU and memory of pool %s's nodes are unknown", pool.Name)
	}
	node, err := templateNode(pool.Name, shape).Marshal()
	return &wire.Template{Older: node, Node: node}, err
}

func templateNode(pool string, shape fleet.Shape) *corev1.Node {
	name := fleet.Slug("template", pool)
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"}},
		Spec:       corev1.NodeSpec{Taints: shape.Taints},
		Status: corev1.NodeStatus{
			Capacity:   corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")}, // the kubelet's default
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	maps.Copy(node.Labels, shape.Labels)
	maps.Copy(node.Status.Capacity, shape.Capacity)
	node.Status.Allocatable = node.Status.Capacity
	return node
}

// GPULabel names the label of nodes that have a GPU.
func (p *Provider) GPULabel(context.Context, *wire.Nothing) (*wire.Label, error) {
	return &wire.Label{Label: p.Options.GPULabel}, nil
}

// GetAvailableGPUTypes lists the values of that label on the nodes, and on the pools' next nodes.
func (p *Provider) GetAvailableGPUTypes(ctx context.Context, _ *wire.Nothing) (*wire.GPUTypes, error) {
	v, err := p.look(ctx)
	if err != nil {
		return nil, err
	}
	types := map[string]*anypb.Any{}
	for _, pool := range v.Pools {
		types[pool.Shape.Labels[p.Options.GPULabel]] = &anypb.Any{}
	}
	if snapshot, _ := p.workload(v.Cluster); snapshot != nil {
		for _, node := range snapshot.Nodes {
			types[node.Labels[p.Options.GPULabel]] = &anypb.Any{}
		}
	}
	delete(types, "")
	return &wire.GPUTypes{Types: types}, nil
}

// Cleanup has nothing to do: removals outlive the autoscaler that asked for them.
func (*Provider) Cleanup(context.Context, *wire.Nothing) (*wire.Nothing, error) {
	return &wire.Nothing{}, nil
}
