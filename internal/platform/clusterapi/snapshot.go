package clusterapi

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
	"github.com/nodeshed/nodeshed/internal/text"
)

// builder turns one cluster's objects into the model.
type builder struct {
	*fleet.Cluster
	object *Cluster
	rules  []drainRule
	// homes are by the UID of the object that owns machines.
	homes map[types.UID]*home
}

// home is a machine's owner, and the pool that it is or belongs to.
type home struct {
	pool   *fleet.Pool
	object *PoolObject
	// These are set for a deployment's set.
	set     *MachineSet
	rollout rollout
}

func (o *objects) snapshot(only string) []*fleet.Cluster {
	var clusters []*fleet.Cluster
	builders := map[fleet.Key]*builder{}
	for i := range o.clusters.Items {
		if c := &o.clusters.Items[i]; only == "" || c.Name == only {
			b := &builder{object: c, rules: drainRules(o.rules.Items, c), homes: map[types.UID]*home{}, Cluster: &fleet.Cluster{
				Key: clusterOf(c), Platform: "Cluster API", Labels: c.Labels, Phase: c.Status.Phase, Created: c.CreationTimestamp.Time,
				Deleting: c.DeletionTimestamp != nil, Paused: c.Spec.Paused, Access: fleet.Access{Secret: fleet.SecretKey{Name: c.Name + "-kubeconfig", Key: "value"}},
			}}
			builders[b.Key] = b
			clusters = append(clusters, b.Cluster)
		}
	}

	setsOf := map[types.UID][]*MachineSet{}
	for i := range o.sets.Items {
		set := &o.sets.Items[i]
		setsOf[crd.ControllerOf(set)] = append(setsOf[crd.ControllerOf(set)], set)
	}
	for i := range o.controlPlanes.Items {
		if b := builders[clusterOf(&o.controlPlanes.Items[i])]; b != nil {
			b.addPool(kindControlPlane, &o.controlPlanes.Items[i].PoolObject)
		}
	}
	for i := range o.deployments.Items {
		if d := &o.deployments.Items[i]; builders[clusterOf(d)] != nil {
			builders[clusterOf(d)].addDeployment(d, setsOf[d.UID])
		}
	}
	for _, set := range setsOf[""] {
		if b := builders[clusterOf(set)]; b != nil {
			b.addPool(kindSet, &set.PoolObject)
		}
	}
	for i := range o.machinePools.Items {
		if b := builders[clusterOf(&o.machinePools.Items[i])]; b != nil {
			b.addPool(kindMachinePool, &o.machinePools.Items[i].PoolObject)
		}
	}
	for i := range o.machines.Items {
		if b := builders[clusterOf(&o.machines.Items[i])]; b != nil {
			b.addMachine(&o.machines.Items[i])
		}
	}
	for _, c := range clusters {
		c.Sort()
	}
	return clusters
}

func (b *builder) addPool(kind string, o *PoolObject) *fleet.Pool {
	pool := &fleet.Pool{
		Object: v1.ObjectRef{Kind: kind, Name: o.Name, UID: o.UID}, Created: o.CreationTimestamp.Time,
		Labels: map[string]string{}, Roles: []v1.Role{v1.RoleWorker}, Desired: o.Spec.Replicas,
		Min: bound(o.Annotations[minSizeAnnotation]), Max: bound(o.Annotations[maxSizeAnnotation]), BoundsFrom: "its annotations for the cluster-autoscaler",
		Drain: drainSettings(o.Spec.Template.Metadata.Annotations, &o.Spec.Template.Spec),
	}
	maps.Copy(pool.Labels, o.Spec.Template.Metadata.Labels)
	maps.Copy(pool.Labels, o.Labels)
	pool.LockedBy, pool.Resized = fleet.ParseOwner(o.Annotations[lockAnnotation]), crd.WrittenAt(o, "spec", "replicas")
	pool.Hold(pool.LockedBy)
	pool.Resizing, pool.RollingOut = o.Status.ObservedGeneration < o.Generation || o.Status.is("ScalingDown"), o.Status.is("RollingOut")
	cmp.Or(topologySize(b.object, kind, o), ownSize(kind, o)).Describe(pool)
	pool.Revision = crd.RevisionOf(o) + uint64(b.object.Generation+topologyGeneration(b.object))
	switch kind {
	case kindControlPlane:
		pool.Roles, pool.AtomicBatch = []v1.Role{v1.RoleControlPlane}, true
		if o.Spec.KubeadmConfigSpec.ClusterConfiguration.Etcd.External.CAFile == "" {
			pool.Roles, pool.OddOnly = []v1.Role{v1.RoleEtcd, v1.RoleControlPlane}, true
		}
	case kindMachinePool:
		pool.Change = fleet.Unsupported("pool " + o.Name + " is a MachinePool, whose provider picks the machine that goes; use the provider's own tools")
	}
	b.Strays = append(b.Strays, crd.StrayBump(kind, o)...)
	if strayLock(o) {
		b.Strays = append(b.Strays, fleet.Stray{Object: pool.Object, Key: lockAnnotation, Holds: o.Annotations[pausedAnnotation] == byCommit})
	}
	b.Pools = append(b.Pools, pool)
	b.NamePool(pool, cmp.Or(o.Labels[topologyPoolNameLabel], o.Name))
	b.homes[o.UID] = &home{pool: pool, object: o}
	return pool
}

func (b *builder) addDeployment(d *MachineDeployment, sets []*MachineSet) {
	pool := b.addPool(kindDeployment, &d.PoolObject)
	r := rolloutOf(d, sets)
	pool.RollingOut = r.active
	if r.active {
		pool.RolloutWaits = !r.rolling
		pool.OutdatedSlack = new(max(d.Spec.Replicas-r.newest.Spec.Replicas, 0))
	}
	for _, set := range sets {
		pool.Revision += crd.RevisionOf(set)
		pool.Resized = crd.Later(pool.Resized, crd.WrittenAt(set, "spec", "replicas"))
		addHolders(pool, set)
		b.Strays = append(b.Strays, crd.StrayBump(kindSet, set)...)
		b.homes[set.UID] = &home{pool: pool, object: &d.PoolObject, set: set, rollout: r}
	}
}

func (b *builder) addMachine(m *Machine) {
	machine := &fleet.Machine{
		MachineRef: v1.MachineRef{Name: m.Name, UID: m.UID, Node: m.Status.NodeRef.Name, ProviderID: m.Spec.ProviderID},
		Labels:     m.Labels, Created: m.CreationTimestamp.Time, Roles: []v1.Role{v1.RoleWorker},
		Phase: m.Status.Phase, Version: m.Spec.Version, Zone: m.Spec.FailureDomain,
		Moving:   metav1.HasAnnotation(m.ObjectMeta, movedAnnotation),
		Outdated: m.Status.condition("UpToDate").Status == metav1.ConditionFalse,
		Deleting: m.DeletionTimestamp != nil,
		Drain:    drainSettings(m.Annotations, &m.Spec), DrainRules: rulesFor(b.rules, m),
		PolicyAnnotations: fleet.PolicyAnnotations{Hook: m.Annotations[adoptHook] != "", NoDrain: m.Annotations[excludeDrain] == byPolicy},
		CommittedBy:       fleet.ParseOwner(m.Annotations[commitAnnotation]),
		Addresses:         fleet.IPs(m.Status.Addresses), Mark: markOn(m), Maintenance: crd.MaintenanceOf(m),
		Held: m.Annotations[holdHook] != "" || slices.Contains(m.Finalizers, holdFinalizer),
	}
	machine.Healthy, machine.Ailment = health(m)
	machine.Provisioning = !machine.Deleting && machine.Node == ""
	if machine.Deleting {
		machine.DeletingSince, machine.Waiting = m.DeletionTimestamp.Time, deletionWait(m)
		machine.Destroyed = !slices.Contains(m.Finalizers, machineFinalizer)
		machine.Unhook = unhookCommand(m, adoptHook)
	} else if machine.Provisioning {
		machine.Failure = failureOf(m)
	}
	h := b.homes[crd.ControllerOf(m)]
	if h != nil {
		machine.Pool, machine.Roles = h.pool.Name, h.pool.Roles
		h.pool.Revision += crd.RevisionOf(m)
		if h.set != nil {
			machine.Outdated = h.set != h.rollout.newest
		}
	}
	if _, ok := m.Labels[controlPlaneLabel]; ok && !fleet.IsControlPlaneOrEtcd(machine.Roles) {
		// Nothing says where etcd runs, so assume the worst.
		machine.Roles = []v1.Role{v1.RoleEtcd, v1.RoleControlPlane}
	}
	machine.Objections = b.objections(m, machine, h)
	b.AddUnreadable(m.Spec.NodeDrainTimeout.Problem("nodeDrainTimeout", "Machine "+m.Name), machine)
	b.AddUnreadable(m.Spec.NodeVolumeDetachTimeout.Problem("nodeVolumeDetachTimeout", "Machine "+m.Name), machine)
	b.Strays = append(b.Strays, crd.StrayBump(kindMachine, m)...)
	b.Machines = append(b.Machines, machine)
}

// health needs more than Ready, which leaves Rancher's probes out. And EtcdMemberHealthy stays true for a member whose VM has stopped.
func health(m *Machine) (healthy bool, ailment string) {
	s := &m.Status
	for _, c := range []Condition{s.reconciled(), s.condition("EtcdMemberHealthy"), s.condition("EtcdPodHealthy"), s.condition("APIServerPodHealthy")} {
		if c.Type != "" && c.Status != metav1.ConditionTrue {
			return false, text.Clip(cmp.Or(c.Message, c.Type+" is "+string(c.Status)), 200)
		}
	}
	return s.is("Ready"), ""
}

func bound(annotation string) *int32 {
	n, err := strconv.ParseInt(strings.TrimSpace(annotation), 10, 32)
	if err != nil || n < 0 {
		return nil
	}
	return new(int32(n))
}

// drainSettings reads Cluster API's own settings. After its timeout it abandons the pods, which is proceed.
func drainSettings(annotations map[string]string, spec *MachineSpec) (s v1.DrainSettings) {
	if foreign(annotations, excludeDrain) {
		s.Enabled = new(false)
	}
	if foreign(annotations, excludeVolumeWait) {
		s.WaitForVolumes = new(false)
	}
	if d := cmp.Or(time.Duration(spec.Deletion.NodeDrainTimeoutSeconds)*time.Second, spec.NodeDrainTimeout.Duration); d > 0 {
		s.Timeout, s.OnTimeout = &metav1.Duration{Duration: d}, v1.OnTimeoutProceed
	}
	if d := cmp.Or(time.Duration(spec.Deletion.NodeVolumeDetachTimeoutSeconds)*time.Second, spec.NodeVolumeDetachTimeout.Duration); d > 0 {
		s.VolumeTimeout = &metav1.Duration{Duration: d}
	}
	return s
}

func unhookCommand(m *Machine, hook string) string {
	return "kubectl annotate machines.cluster.x-k8s.io " + m.Name + " -n " + m.Namespace + " " + hook + "-"
}

// deletionWait says what a deleting Machine waits for.
func deletionWait(m *Machine) fleet.Wait {
	deleting := m.Status.condition("Deleting")
	prefix := map[string]string{"WaitingForPreDrainHook": preDrainHooks, "WaitingForPreTerminateHook": preTerminateHooks}[deleting.Reason]
	for _, key := range slices.Sorted(maps.Keys(m.Annotations)) {
		if prefix != "" && strings.HasPrefix(key, prefix) && !slices.Contains([]string{holdHook, adoptHook, controlPlaneHook}, key) {
			return fleet.Wait{Cause: v1.CauseHook, Object: key, For: "hook " + key + " holds the machine",
				Remedies: v1.Remedies{fleet.Manually("ask its owner"), fleet.Manually(unhookCommand(m, key))}}
		}
	}
	switch {
	case m.Status.is("Paused"):
		return fleet.Wait{Cause: v1.CausePool, Object: m.Name, For: "Cluster API is paused for this machine: " + m.Status.condition("Paused").Message, Remedies: v1.Remedies{fleet.Manually("lift that pause")}}
	case prefix == preTerminateHooks && m.Annotations[holdHook] == "" && metav1.HasAnnotation(m.ObjectMeta, controlPlaneHook):
		return fleet.Wait{For: "waiting for it to leave the control plane", Remedies: v1.Remedies{fleet.Manually("look at the KubeadmControlPlane's conditions, and at its controller's log")}}
	case prefix != "", deleting.Status != metav1.ConditionTrue:
		deleting.Message = ""
	}
	return fleet.Wait{For: cmp.Or(deleting.Message, "waiting for Cluster API to delete the VM"), Remedies: v1.Remedies{fleet.Manually("look at Machine " + m.Name + ", and at its provider's log")}}
}
