package gardener

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
	"github.com/nodeshed/nodeshed/internal/text"
)

var (
	noHooks      = fleet.Unsupported("MCM has no hooks, so it drains the machines that rollouts and others delete, by its own settings")
	alwaysDrains = fleet.Unsupported("MCM cannot skip its drain: it is told to delete the pods that are left, past their budgets, and destroys the VM within about a minute")
)

var caveats = fleet.Caveats{
	Shrinking:  "a pool can neither grow nor heal while MCM deletes its VMs",
	Overshoots: "when its watch lags, MCM makes too many new machines and deletes the surplus",
}

// builder turns one namespace's objects into the model.
type builder struct {
	*fleet.Cluster
	// ignoresFence names a deployment on which MCM was seen to.
	ignoresFence string
	// worker names the Worker whose labels the cluster has.
	worker string
}

func (o *objects) snapshot() []*fleet.Cluster {
	var clusters []*fleet.Cluster
	builders := map[fleet.Key]*builder{}
	builderOf := func(obj client.Object) *builder {
		key, created := clusterOf(obj), obj.GetCreationTimestamp().Time
		if builders[key] == nil {
			builders[key] = &builder{Cluster: &fleet.Cluster{Key: key, Platform: "Gardener", Created: created, Caveats: caveats,
				AdoptDeletions: noHooks, SkipDrain: alwaysDrains, RolloutOptOut: optOutAnnotation,
				Access: fleet.Access{Secret: fleet.SecretKey{Label: kubeconfigLabel, Name: "gardener", InternalName: "gardener-internal", Key: "kubeconfig"}}}}
			clusters = append(clusters, builders[key].Cluster)
		} else if created.Before(builders[key].Created) {
			builders[key].Created = created
		}
		return builders[key]
	}

	// owners are by the UID of a deployment, or of one of its sets.
	owners := map[types.UID]*members{}
	for i := range o.deployments.Items {
		d := &o.deployments.Items[i]
		owners[d.UID] = (&members{deployment: d})
		if d.Labels[ignoredLabel] != "" {
			builderOf(d).ignoresFence = d.Name
		}
	}
	for i := range o.sets.Items {
		if set := &o.sets.Items[i]; owners[crd.ControllerOf(set)] != nil {
			owners[set.UID] = owners[crd.ControllerOf(set)]
			owners[set.UID].sets = append(owners[set.UID].sets, set)
		}
	}
	for i := range o.machines.Items {
		m := &o.machines.Items[i]
		if owner := owners[crd.ControllerOf(m)]; owner != nil {
			owner.machines = append(owner.machines, m)
		} else {
			machine := builderOf(m).addMachine(m)
			machine.Objections = append(machine.Objections, fleet.Objection{Guard: v1.GuardNoPool, Message: fmt.Sprintf(
				"%s belongs to no MachineDeployment, so there is no size to lower; `nodeshed drain` it, then delete Machine %s", fleet.DisplayName(machine.MachineRef), m.Name)})
		}
	}
	for i := range o.deployments.Items {
		d := &o.deployments.Items[i]
		builderOf(d).addPool(owners[d.UID])
	}
	for i := range o.workers.Items {
		if b := builders[clusterOf(&o.workers.Items[i])]; b != nil {
			b.addWorker(&o.workers.Items[i])
		}
	}
	for _, c := range clusters {
		c.Sort()
	}
	return clusters
}

func (b *builder) addPool(p *members) {
	d := p.deployment
	template := &d.Spec.Template
	pool := &fleet.Pool{
		Name: d.Name, Object: v1.ObjectRef{Kind: kindDeployment, Name: d.Name, UID: d.UID}, Created: d.CreationTimestamp.Time,
		Labels: map[string]string{}, Roles: []v1.Role{v1.RoleWorker}, Desired: d.Spec.Replicas, Lowered: decrementsOf(d),
		Drain: drainSettings(&template.Metadata, &template.Spec),
		Count: countOf(d), GrownBy: crd.GrownBy(d, d.Name),
		Revision: crd.RevisionOf(d), LockedBy: p.lockHolder(), RollingOut: p.rollingOut(), Resized: crd.WrittenAt(d, "spec", "replicas"),
		Shape: fleet.Shape{Labels: template.Spec.NodeTemplate.Metadata.Labels, Taints: template.Spec.NodeTemplate.Spec.Taints},
	}
	pool.Count.Resource = schema.GroupResource{Group: "machine.sapcloud.io", Resource: "machinedeployments"}
	for _, labels := range []map[string]string{pool.Shape.Labels, template.Metadata.Labels, d.Labels} {
		maps.Copy(pool.Labels, labels)
	}
	triggered := p.triggered()
	pool.Resizing = p.resizing() || len(triggered) > 0
	if pool.RollingOut {
		pool.DelayReason = "is rolling out"
	} else if len(triggered) > 0 {
		pool.DelayReason = "has a deletion pending from Gardener's autoscaler (" + text.List(triggered) + ")"
	}
	pool.Hold(pool.LockedBy)
	b.Strays = append(b.Strays, crd.StrayBump(kindDeployment, d)...)
	for _, set := range p.sets {
		b.Strays = append(b.Strays, crd.StrayBump(kindSet, set)...)
		pool.Revision += crd.RevisionOf(set)
		pool.Resized = crd.Later(pool.Resized, crd.WrittenAt(set, "spec", "replicas"))
		pool.Hold(fenceOn(set).owner())
	}
	newest := p.newest()
	for _, m := range p.machines {
		pool.Revision += crd.RevisionOf(m)
		machine := b.addMachine(m)
		machine.Pool, machine.Outdated = pool.Name, crd.ControllerOf(m) != newest.UID
		machine.Objections, machine.Preferred = append(machine.Objections, b.objections(p, pool, machine)...), preferred(m, template)
	}
	b.Pools = append(b.Pools, pool)
}

func countOf(d *MachineDeployment) fleet.Count {
	return crd.CountOf(d, fieldpath.MakePathOrDie("spec", "replicas"), "spec.replicas of MachineDeployment "+d.Name)
}

func (b *builder) addWorker(w *Worker) {
	b.Deleting = b.Deleting || w.DeletionTimestamp != nil
	// A shoot has one Worker. Should there be more, every operator must settle on the same.
	if b.worker == "" || w.Name < b.worker {
		b.worker, b.Labels = w.Name, w.Labels
	}
	for _, bounds := range w.Status.MachineDeployments {
		if pool := b.Pool(bounds.Name); pool != nil {
			pool.Min, pool.Max, pool.BoundsFrom = &bounds.Minimum, &bounds.Maximum, "the Shoot's worker pool, from which Gardener writes Worker "+w.Name
			pool.Delete = fleet.Unsupported(fmt.Sprintf("Worker %s lists pool %s, so Gardener would create it again; take the worker pool out of the Shoot", w.Name, pool.Name))
		}
	}
}

func (b *builder) addMachine(m *Machine) *fleet.Machine {
	phase, last, nodeLabels := m.Status.CurrentStatus.Phase, m.Status.LastOperation, m.Spec.NodeTemplate.Metadata.Labels
	machine := &fleet.Machine{
		// MCM names the node before it joins.
		MachineRef: v1.MachineRef{Name: m.Name, UID: m.UID, Node: m.Labels[nodeLabel], ProviderID: m.Spec.ProviderID},
		Labels:     m.Labels, Created: m.CreationTimestamp.Time, Roles: []v1.Role{v1.RoleWorker},
		Phase: phase, Version: nodeLabels[versionLabel], Zone: nodeLabels[corev1.LabelTopologyZone], Addresses: fleet.IPs(m.Status.Addresses),
		Healthy: phase == "Running", Deleting: m.DeletionTimestamp != nil, Mark: markOn(m), Held: slices.Contains(m.Finalizers, holdFinalizer),
		Drain: drainSettings(&m.ObjectMeta, &m.Spec), CommittedBy: fleet.ParseOwner(m.Annotations[commitAnnotation]), Maintenance: crd.MaintenanceOf(m),
	}
	machine.Provisioning = !machine.Deleting && slices.Contains([]string{"", "Pending", "CrashLoopBackOff"}, phase)
	if machine.Deleting {
		machine.DeletingSince, machine.Waiting = m.DeletionTimestamp.Time, deletionWait(m)
	} else if machine.Provisioning && last.State == "Failed" {
		machine.Failure = &fleet.Failure{Code: cmp.Or(last.ErrorCode, "Failed"), Message: last.Description, OutOfResources: last.ErrorCode == "ResourceExhausted"}
	}
	b.AddUnreadable(m.Spec.DrainTimeout.Problem("drainTimeout", "Machine "+m.Name), machine)
	b.Strays = append(b.Strays, crd.StrayBump(kindMachine, m)...)
	b.Machines = append(b.Machines, machine)
	return machine
}

// objections are the guards that need MCM's own objects.
func (b *builder) objections(p *members, pool *fleet.Pool, m *fleet.Machine) (all []fleet.Objection) {
	object := func(guard v1.Guard, onlyShrinking bool, format string, args ...any) {
		all = append(all, fleet.Objection{Guard: guard, OnlyShrinking: onlyShrinking, Message: fmt.Sprintf(format, args...)})
	}
	if p.pausedByOthers() {
		object(v1.GuardPaused, false, "MachineDeployment %s is paused; find out why, and try again when the pause is lifted", pool.Name)
	}
	if p.deployment.DeletionTimestamp != nil {
		object(v1.GuardInProgress, false, "pool %s is being deleted", pool.Name)
	}
	if b.ignoresFence != "" {
		object(v1.GuardUnsupported, true, "%s", fenceIgnored(b.Namespace, b.ignoresFence))
	}
	if pool.RollingOut && !m.Outdated && !m.Healthy && !m.Deleting {
		object(v1.GuardRollout, true, "%s is an unavailable new machine of pool %s's rolling update, and at a lower size the rollout would delete a healthy old one; "+
			"use `nodeshed replace %s`, or roll the pool back", fleet.DisplayName(m.MachineRef), pool.Name, m.Name)
	}
	return all
}

func fenceIgnored(namespace, deployment string) string {
	return fmt.Sprintf("this MCM ignores the label %s, and replaces a machine that is being removed; upgrade it to 0.58 or later, then run `kubectl label machinedeployments.machine.sapcloud.io %s -n %s %s-`",
		fenceLabel, deployment, namespace, ignoredLabel)
}

// forces reads forceLabel as MCM does.
func forces(labels map[string]string) bool {
	forced, _ := strconv.ParseBool(labels[forceLabel])
	return forced
}

// drainSettings reads MCM's own settings. After its timeout it deletes the pods and the VM, which is proceed.
func drainSettings(meta *metav1.ObjectMeta, spec *MachineSpec) (s v1.DrainSettings) {
	if forces(meta.Labels) && meta.Annotations[forcedAnnotation] == "" {
		s.Enabled = new(false)
	}
	if spec.DrainTimeout.Duration > 0 {
		s.Timeout, s.OnTimeout = &metav1.Duration{Duration: spec.DrainTimeout.Duration}, v1.OnTimeoutProceed
	}
	return s
}

// deletionWait says what a deleting Machine waits for.
func deletionWait(m *Machine) fleet.Wait {
	const mcmFinalizer = "machine.sapcloud.io/machine-controller-manager"
	last := m.Status.LastOperation
	held := slices.ContainsFunc(m.Finalizers, func(f string) bool { return f == mcmFinalizer || f == "machine.sapcloud.io/machine-controller" })
	switch others := crd.Filter(m.Finalizers, func(f string) bool { return f != holdFinalizer }); {
	case !held && len(others) > 0:
		return fleet.Wait{Cause: v1.CauseFinalizer, Object: others[0], For: "MCM is done, and finalizer " + others[0] + " holds the machine",
			Remedies: v1.Remedies{fleet.Manually("fix that finalizer's controller, or remove the finalizer from Machine " + m.Name)}}
	case last.Type == "Delete" && last.State == "Failed":
		return fleet.Wait{Cause: v1.CausePool, Object: m.Name, For: "MCM cannot delete it: " + text.Clip(last.Description, 300), Remedies: v1.Remedies{fleet.Manually("fix that; MCM tries again by itself")}}
	case last.Type == "Delete":
		return fleet.Wait{For: "waiting for MCM: " + last.Description, Remedies: v1.Remedies{fleet.Manually(lookAtMCM)}}
	}
	return awaitMCM("waiting for MCM to take up the deletion")
}
