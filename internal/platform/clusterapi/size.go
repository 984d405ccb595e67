package clusterapi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// Size is the field that owns a pool's size, as it was last read.
type Size struct {
	Client client.Writer
	Object client.Object
	Kind   string
	Value  int32
	// Resource is set for a kind that is not Cluster API's.
	Resource schema.GroupResource

	// The field is Field of the object at Parent, a dotted path. If that is a
	// list, the object is its entry at Index, whose name is Entry.
	Parent, Field string
	Entry         string
	Index         int
	// Unlisted is set once the pool has left that list.
	Unlisted bool
	// Stuck says why the object's controller would not pass a new size on, if it would not.
	Stuck string
	// Unseen is set if that controller reports having seen only an older generation of the object.
	Unseen bool
}

func ownSize(kind string, o *PoolObject) *Size {
	object := map[string]anyPool{
		kindDeployment: &MachineDeployment{*o}, kindSet: &MachineSet{*o}, kindMachinePool: &MachinePool{*o}, kindControlPlane: &KubeadmControlPlane{*o},
	}[kind]
	return &Size{Object: object, Kind: kind, Value: o.Spec.Replicas, Parent: "spec", Field: "replicas"}
}

func inTopology(o *PoolObject) bool { return metav1.HasLabel(o.ObjectMeta, topologyOwnedLabel) }

// topologyEntry returns a deployment's place in the topology, whether or not a size is set there.
func topologyEntry(cluster *Cluster, o *PoolObject) *Size {
	name, entries := o.Labels[topologyPoolNameLabel], cluster.Spec.Topology.Workers.MachineDeployments
	i := slices.IndexFunc(entries, func(e TopologyEntry) bool { return e.Name == name })
	return &Size{Object: cluster, Kind: "Cluster", Parent: "spec.topology.workers.machineDeployments", Field: "replicas", Entry: name, Index: i, Unlisted: i < 0}
}

// topologySize returns nil unless the topology sets the pool's size.
func topologySize(cluster *Cluster, kind string, o *PoolObject) *Size {
	if !inTopology(o) {
		return nil
	}
	var size *Size
	var replicas *int32
	switch kind {
	case kindControlPlane:
		size = &Size{Object: cluster, Kind: "Cluster", Parent: "spec.topology.controlPlane", Field: "replicas"}
		replicas = cluster.Spec.Topology.ControlPlane.Replicas
	case kindDeployment:
		size = topologyEntry(cluster, o)
		if size.Unlisted {
			return size
		}
		replicas = cluster.Spec.Topology.Workers.MachineDeployments[size.Index].Replicas
	}
	if replicas == nil {
		return nil
	}
	size.Value = *replicas
	size.Stuck, _ = topologyStuck(cluster)
	size.Unseen = Unseen(cluster, topologyGeneration(cluster))
	return size
}

// topologyGeneration is the topology controller's. The Cluster's own observedGeneration is another controller's.
func topologyGeneration(cluster *Cluster) int64 {
	return cluster.Status.condition("TopologyReconciled").ObservedGeneration
}

// Unseen reports whether an object's controller is behind it. One that reports no generation is not waited for.
func Unseen(obj metav1.Object, observed int64) bool {
	return observed > 0 && observed < obj.GetGeneration()
}

// count describes the field for the guards.
func (s *Size) count() fleet.Count {
	var path fieldpath.Path
	for name := range strings.SplitSeq(s.Parent, ".") {
		path = append(path, fieldpath.FieldNameElement(name))
	}
	words := s.Parent
	if s.Entry != "" {
		path = append(path, fieldpath.KeyElement(value.Field{Name: "name", Value: value.NewValueInterface(s.Entry)}))
		words += "[name=" + s.Entry + "]"
	}
	count := crd.CountOf(s.Object, append(path, fieldpath.FieldNameElement(s.Field)), fmt.Sprintf("%s.%s of %s %s", words, s.Field, s.Kind, s.Object.GetName()))
	count.Resource = cmp.Or(s.Resource, resourceOf(s.Kind))
	return count
}

// entry returns the JSON pointer to the object that has the field, and the test that it is the pool's.
func (s *Size) entry() (string, []crd.Op) {
	pointer := "/" + strings.ReplaceAll(s.Parent, ".", "/")
	if s.Entry == "" {
		return pointer, nil
	}
	pointer = fmt.Sprintf("%s/%d", pointer, s.Index)
	return pointer, []crd.Op{crd.Test(pointer+"/name", s.Entry)}
}

func (s *Size) set(to int32) []crd.Op {
	pointer, ops := s.entry()
	return append(ops, crd.Set(pointer+"/"+s.Field, to))
}

func (s *Size) write(ctx context.Context, to int32, more ...crd.Op) error {
	if err := crd.Patch(ctx, s.Client, s.Object, append(s.set(to), more...)...); err != nil {
		return err
	}
	s.Value = to
	return nil
}

// marker records a decrement in the write that makes it, so that after a crash
// the object itself tells whether it happened.
type marker struct {
	Removal string    `json:"removal"`
	UID     types.UID `json:"uid"`
	Pool    string    `json:"pool"`
	By      int32     `json:"by"`
	// Absorbed is the part of By that someone else's scale-down has stood in for.
	Absorbed int32 `json:"absorbed,omitempty"`
}

// markerKey differs for each removal, pool and kind: pools can share one
// Cluster, and a deployment's annotations are copied to its sets.
func markerKey(order *fleet.Commit, kind string) string {
	sum := sha256.Sum256([]byte(string(order.Removal.UID) + string(order.Pool.UID)))
	return fmt.Sprintf("%s%s.%x", markerPrefix, strings.ToLower(kind), sum[:8])
}

// markersOn returns the markers that removals have left on an object for a pool.
func markersOn(obj metav1.Object, pool string) (markers []marker) {
	for key, note := range obj.GetAnnotations() {
		var m marker
		if strings.HasPrefix(key, markerPrefix) && json.Unmarshal([]byte(note), &m) == nil && m.Pool == pool {
			markers = append(markers, m)
		}
	}
	return markers
}

func (s *Size) decrements(pool string) fleet.Decrements {
	made := fleet.Decrements{}
	for _, m := range markersOn(s.Object, pool) {
		made[m.UID] = m.By
	}
	return made
}

// Describe puts the size in a pool, with all that is recorded beside it.
func (s *Size) Describe(pool *fleet.Pool) {
	pool.Count = s.count()
	if !s.Unlisted {
		pool.Resizing = pool.Resizing || pool.Desired != s.Value
		pool.Desired = s.Value
	}
	pool.Lowered, pool.GrownBy = s.decrements(pool.Object.Name), crd.GrownBy(s.Object, pool.Object.Name)
	addHolders(pool, s.Object)
}

func addHolders(pool *fleet.Pool, obj metav1.Object) {
	for _, m := range markersOn(obj, pool.Object.Name) {
		pool.Hold(fleet.Owner{Name: m.Removal, UID: m.UID})
	}
}

func (s *Size) marker(order *fleet.Commit) (m marker) {
	_ = json.Unmarshal([]byte(s.Object.GetAnnotations()[markerKey(order, s.Kind)]), &m) // no marker, no decrement
	return m
}

// lowered returns how much this commit has taken off the size.
func (s *Size) lowered(order *fleet.Commit) int32 { return s.marker(order).By }

// lowerBy brings the commit's decrement up to total. It is relative to the size
// just read, so a change by someone else survives, but it stops at the floor.
func (s *Size) lowerBy(ctx context.Context, order *fleet.Commit, total, floor int32) error {
	made := s.marker(order)
	if total <= made.By {
		return nil
	}
	relative := max(s.Value-(total-made.By), 0)
	to := max(relative, min(floor, s.Value))
	note, err := json.Marshal(marker{Removal: order.Removal.Name, UID: order.Removal.UID, Pool: order.Pool.Name, By: total, Absorbed: made.Absorbed + to - relative})
	if err != nil {
		return err
	}
	return s.write(ctx, to, crd.Annotate(s.Object, func(a map[string]string) { a[markerKey(order, s.Kind)] = string(note) })...)
}

func (s *Size) unmark(ctx context.Context, order *fleet.Commit) error {
	return crd.Patch(ctx, s.Client, s.Object, crd.Annotate(s.Object, func(a map[string]string) { delete(a, markerKey(order, s.Kind)) })...)
}
