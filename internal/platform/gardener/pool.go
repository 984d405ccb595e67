package gardener

import (
	"context"
	"fmt"
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// livePool is a pool as the API server has it now. Its deployment is nil if that is gone.
type livePool struct {
	api *crd.API
	members
}

func (p *Platform) readPool(ctx context.Context, key fleet.Key, ref v1.ObjectRef) (*livePool, error) {
	api, err := p.machines.API(ctx)
	if err != nil {
		return nil, err
	}
	l, d := &livePool{api: api}, &MachineDeployment{}
	found, err := crd.Get(ctx, api, key.Namespace, ref.Name, ref.UID, d)
	if found {
		l.deployment = d
	}
	return l, err
}

func (p *Platform) existingPool(ctx context.Context, key fleet.Key, pool *fleet.Pool) (*livePool, error) {
	l, err := p.readPool(ctx, key, pool.Object)
	if err == nil && l.deployment == nil {
		err = fmt.Errorf("pool %s is gone", pool.Name)
	}
	return l, err
}

// readMembers lists the sets before the machines, so that any machine made before a set's status is among them.
func (l *livePool) readMembers(ctx context.Context) error {
	selector, err := metav1.LabelSelectorAsSelector(&l.deployment.Spec.Selector)
	if err != nil {
		return fmt.Errorf("the selector of MachineDeployment %s: %w", l.deployment.Name, err)
	}
	var sets MachineSetList
	var machines MachineList
	for _, list := range []client.ObjectList{&sets, &machines} {
		if err := l.api.List(ctx, list, client.InNamespace(l.deployment.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
			return err
		}
	}
	owners := map[types.UID]bool{}
	for i := range sets.Items {
		if set := &sets.Items[i]; metav1.IsControlledBy(set, l.deployment) {
			l.sets, owners[set.UID] = append(l.sets, set), true
		}
	}
	for i := range machines.Items {
		if m := &machines.Items[i]; owners[crd.ControllerOf(m)] {
			l.machines = append(l.machines, m)
		}
	}
	return nil
}

func decrementsOf(d *MachineDeployment) fleet.Decrements {
	by, _ := strconv.ParseInt(d.Labels[loweredLabel], 10, 32) // no marker, no decrement
	return fleet.Decrements{types.UID(d.Labels[lockLabel]): int32(by)}
}

// ReadSize implements fleet.Scaler.
func (p *Platform) ReadSize(ctx context.Context, key fleet.Key, pool *fleet.Pool) error {
	l, err := p.existingPool(ctx, key, pool)
	if err == nil {
		pool.Desired, pool.Lowered, pool.Count = l.deployment.Spec.Replicas, decrementsOf(l.deployment), countOf(l.deployment)
	}
	return err
}

// Resize implements fleet.Scaler.
func (p *Platform) Resize(ctx context.Context, key fleet.Key, pool *fleet.Pool, to int32) error {
	l, err := p.existingPool(ctx, key, pool)
	var machines int
	if err == nil && to < l.deployment.Spec.Replicas {
		machines, err = p.machines.Count(ctx, "machines", key.Namespace, &l.deployment.Spec.Selector)
		machines = max(machines, int(l.deployment.Status.Replicas)) // either may lag
	}
	if err == nil {
		err = pool.CheckResize(l.deployment.Spec.Replicas, machines, to)
	}
	if err != nil {
		return err
	}
	return crd.Patch(ctx, l.api, l.deployment, crd.Set("/spec/replicas", to))
}

// RehearseShrink implements fleet.Scaler.
func (p *Platform) RehearseShrink(ctx context.Context, key fleet.Key, pool *fleet.Pool, machines []types.UID) error {
	l, err := p.readPool(ctx, key, pool.Object)
	if err != nil || l.deployment == nil {
		return err
	}
	return crd.Rehearse(ctx, l.api, l.deployment, crd.Set("/spec/replicas", max(l.deployment.Spec.Replicas-int32(len(machines)), 0)))
}

// DeletePool implements fleet.PoolDeleter.
func (p *Platform) DeletePool(ctx context.Context, key fleet.Key, pool *fleet.Pool) error {
	l, err := p.readPool(ctx, key, pool.Object)
	switch {
	case err != nil || l.deployment == nil || l.deployment.DeletionTimestamp != nil:
		return err
	case l.deployment.Spec.Replicas != 0:
		return fmt.Errorf("pool %s has a size of %d again, so it is not deleted", pool.Name, l.deployment.Spec.Replicas)
	}
	return client.IgnoreNotFound(crd.Delete(ctx, l.api, l.deployment))
}

// ReadShape implements fleet.NodeTemplater.
func (p *Platform) ReadShape(ctx context.Context, key fleet.Key, pool *fleet.Pool) (fleet.Shape, error) {
	l, err := p.existingPool(ctx, key, pool)
	if err != nil {
		return pool.Shape, err
	}
	api, err := p.classes.API(ctx)
	if err != nil {
		return pool.Shape, err
	}
	class := &MachineClass{}
	if _, err := crd.Get(ctx, api, key.Namespace, l.deployment.Spec.Template.Spec.Class.Name, "", class); err != nil {
		return pool.Shape, err
	}
	node := class.NodeTemplate
	shape := fleet.Shape{Capacity: corev1.ResourceList{}, Taints: pool.Shape.Taints, Labels: map[string]string{
		corev1.LabelInstanceTypeStable: node.InstanceType, corev1.LabelTopologyRegion: node.Region,
		corev1.LabelTopologyZone: node.Zone, corev1.LabelArchStable: node.Architecture,
	}}
	maps.DeleteFunc(shape.Labels, func(_, value string) bool { return value == "" })
	maps.Copy(shape.Labels, pool.Shape.Labels)
	maps.Copy(shape.Capacity, node.Capacity)
	maps.Copy(shape.Capacity, node.VirtualCapacity)
	// Gardener counts GPUs under a name that no kubelet reports.
	if gpus := shape.Capacity["gpu"]; !gpus.IsZero() {
		shape.Capacity["nvidia.com/gpu"] = gpus
	}
	delete(shape.Capacity, "gpu")
	return shape, nil
}
