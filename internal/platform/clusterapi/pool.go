package clusterapi

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// livePool is a pool as the API server has it now.
type livePool struct {
	core    *crd.API
	cluster *Cluster
	// own is the pool's object, and is nil if that is gone. owner is where its
	// size is decided: own, or a topology, or a layer.
	own, owner *Size
}

func (l *livePool) object() *PoolObject { return l.own.Object.(anyPool).pool() }

// going reports whether the whole pool is on its way out, so that its size no longer matters.
func (l *livePool) going() bool {
	return l.own == nil || l.object().DeletionTimestamp != nil || l.cluster.DeletionTimestamp != nil || l.owner.Unlisted
}

func (p *Platform) readPool(ctx context.Context, key fleet.Key, ref v1.ObjectRef) (*livePool, error) {
	core, err := p.core.API(ctx)
	if err != nil {
		return nil, err
	}
	l := &livePool{core: core, cluster: &Cluster{}}
	if _, err := crd.Get(ctx, core, key.Namespace, key.Name, "", l.cluster); err != nil {
		return nil, err
	}
	api := core
	if ref.Kind == kindControlPlane {
		if api, err = p.controlPlanes.API(ctx); err != nil {
			return nil, err
		}
	}
	own := ownSize(ref.Kind, &PoolObject{})
	if own.Object == nil || ref.UID == "" {
		return l, nil
	}
	if found, err := crd.Get(ctx, api, key.Namespace, ref.Name, ref.UID, own.Object); !found {
		return l, err
	}
	l.own, l.owner = own, own
	own.Client, own.Value = api, l.object().Spec.Replicas
	if size := topologySize(l.cluster, ref.Kind, l.object()); size != nil {
		l.owner, size.Client = size, core
	}
	size, err := p.layerSize(ctx, key.Namespace, l.object().Spec.Template.Metadata.Labels)
	if size != nil {
		l.owner = size
	}
	return l, err
}

func (p *Platform) layerSize(ctx context.Context, namespace string, labels map[string]string) (*Size, error) {
	for _, layer := range p.layers {
		if size, err := layer.SizeOf(ctx, namespace, labels); size != nil || err != nil {
			return size, err
		}
	}
	return nil, nil
}

// members lists the pool's sets, and then its machines.
func (l *livePool) members(ctx context.Context) ([]*MachineSet, []*Machine, error) {
	sets, err := l.listSets(ctx)
	if err != nil {
		return nil, nil, err
	}
	machines, err := l.listMachines(ctx, sets)
	return sets, machines, err
}

func (l *livePool) selected() []client.ListOption {
	o := l.object()
	if l.own.Kind == kindControlPlane {
		return []client.ListOption{client.InNamespace(o.Namespace), client.MatchingLabels{clusterNameLabel: l.cluster.Name, controlPlaneLabel: ""}}
	}
	return []client.ListOption{client.InNamespace(o.Namespace), client.MatchingLabelsSelector{Selector: selector(&o.Spec.Selector)}}
}

func (l *livePool) listSets(ctx context.Context) (sets []*MachineSet, err error) {
	switch own := l.own.Object.(type) {
	case *MachineSet:
		sets = []*MachineSet{own}
	case *MachineDeployment:
		var list MachineSetList
		err = l.core.List(ctx, &list, l.selected()...)
		for i := range list.Items {
			if metav1.IsControlledBy(&list.Items[i], own) {
				sets = append(sets, &list.Items[i])
			}
		}
	}
	return sets, err
}

func (l *livePool) listMachines(ctx context.Context, sets []*MachineSet) ([]*Machine, error) {
	var list MachineList
	if err := l.core.List(ctx, &list, l.selected()...); err != nil {
		return nil, err
	}
	owners := map[string]bool{string(l.object().UID): true}
	for _, set := range sets {
		owners[string(set.UID)] = true
	}
	var machines []*Machine
	for i := range list.Items {
		if m := &list.Items[i]; owners[string(crd.ControllerOf(m))] {
			machines = append(machines, m)
		}
	}
	return machines, nil
}

// ownerOf finds a pool's size, also for a layer's pool that has no deployment at present.
func (p *Platform) ownerOf(ctx context.Context, key fleet.Key, pool *fleet.Pool) (*livePool, error) {
	l, err := p.readPool(ctx, key, pool.Object)
	if err != nil || l.own != nil {
		return l, err
	}
	// Rancher 2.11 deletes the deployment of an empty pool, and may have done so since the pool was listed.
	size, err := p.layerSize(ctx, key.Namespace, pool.Labels)
	if size != nil && (pool.Object.UID == "" || size.Value == 0) {
		l.owner = size
	}
	return l, err
}

// ReadSize implements fleet.Scaler.
func (p *Platform) ReadSize(ctx context.Context, key fleet.Key, pool *fleet.Pool) error {
	l, err := p.listedPool(ctx, key, pool)
	if err == nil {
		pool.Desired, pool.Lowered, pool.Count = l.owner.Value, l.owner.decrements(pool.Object.Name), l.owner.count()
	}
	return err
}

func (p *Platform) listedPool(ctx context.Context, key fleet.Key, pool *fleet.Pool) (*livePool, error) {
	l, err := p.ownerOf(ctx, key, pool)
	if err == nil && (l.owner == nil || l.owner.Unlisted) {
		err = fmt.Errorf("pool %s is gone", pool.Name)
	}
	return l, err
}

// Resize implements fleet.Scaler.
func (p *Platform) Resize(ctx context.Context, key fleet.Key, pool *fleet.Pool, to int32) error {
	l, err := p.listedPool(ctx, key, pool)
	if err != nil {
		return err
	}
	var machines int
	if to < l.owner.Value && l.own != nil {
		if machines, err = p.core.Count(ctx, "machines", key.Namespace, &l.object().Spec.Selector); err != nil {
			return err
		}
		machines = max(machines, int(l.object().Status.Replicas)) // either may lag
	}
	if err := pool.CheckResize(l.owner.Value, machines, to); err != nil {
		return err
	}
	return l.owner.write(ctx, to)
}

// DeletePool implements fleet.PoolDeleter.
func (p *Platform) DeletePool(ctx context.Context, key fleet.Key, pool *fleet.Pool) error {
	l, err := p.ownerOf(ctx, key, pool)
	switch {
	case err != nil || l.owner == nil || l.owner.Unlisted:
		return err
	case l.owner.Value != 0:
		return fmt.Errorf("pool %s has a size of %d again, so it is not deleted", pool.Name, l.owner.Value)
	case l.owner == l.own && inTopology(l.object()):
		l.owner = topologyEntry(l.cluster, l.object())
		l.owner.Client = l.core
	}
	switch {
	case l.owner.Unlisted:
		return nil
	case l.owner.Entry == "" && l.owner != l.own:
		return fmt.Errorf("pool %s is part of its cluster, and goes only with it", pool.Name)
	case l.owner.Entry == "":
		return client.IgnoreNotFound(crd.Delete(ctx, l.owner.Client, l.owner.Object))
	}
	pointer, ops := l.owner.entry()
	if list := pointer[:len("/"+l.owner.Parent)]; l.owner.Kind == "Cluster" && len(l.cluster.Spec.Topology.Workers.MachineDeployments) == 1 {
		// A topology may have no list of pools, but not an empty one.
		pointer = list
		if l.cluster.Spec.Topology.Workers.MachinePools == nil {
			pointer = "/spec/topology/workers"
		}
	}
	return crd.Patch(ctx, l.owner.Client, l.owner.Object, append(ops, crd.Remove(pointer))...)
}
