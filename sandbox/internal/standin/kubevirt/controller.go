package kubevirt

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/standin"
)

type reconciler struct{ client client.Client }

func (r reconciler) step(ctx context.Context, vmi *instance) (time.Duration, error) {
	pods, err := standin.ListPods(ctx, r.client, vmi.Namespace, selector(vmi))
	if err != nil {
		return 0, err
	}
	// The last migration's source completes before the budget shrinks, or the VM's new pod could be evicted.
	if err := r.complete(ctx, pods.Named(podName(vmi, vmi.Status.Migrations-1))); err != nil {
		return 0, err
	}
	if err := r.syncBudget(ctx, vmi); err != nil {
		return 0, err
	}
	vmi.Status.Conditions = []condition{migratable(vmi)}
	source, target := pods.Named(podName(vmi, vmi.Status.Migrations)), pods.Named(podName(vmi, vmi.Status.Migrations+1))
	switch {
	case vmi.Status.Phase == "" && source == nil:
		return 0, r.launch(ctx, vmi, vmi.Status.Migrations)
	case vmi.Status.Phase == "" && standin.Serving(source):
		vmi.Status.Phase, vmi.Status.NodeName = running, source.Spec.NodeName
	case vmi.Status.Phase == running && standin.Gone(source):
		// No VirtualMachine restarts it, so that a test can see that it was killed.
		vmi.Status.Phase = failed
		return 0, r.complete(ctx, target)
	case vmi.Status.Phase == running && vmi.Status.EvacuationNodeName != "":
		return r.migrate(ctx, vmi, target)
	}
	return 0, nil
}

func (r reconciler) migrate(ctx context.Context, vmi *instance, target *corev1.Pod) (time.Duration, error) {
	if target == nil {
		vmi.Status.MigrationEnd = nil
		return 0, r.launch(ctx, vmi, vmi.Status.Migrations+1)
	}
	if !standin.Serving(target) {
		return 0, nil
	}
	if vmi.Status.MigrationEnd == nil {
		vmi.Status.MigrationEnd = vmi.Spec.Sandbox.MoveEnd()
	}
	if wait := standin.Until(vmi.Status.MigrationEnd); wait > 0 {
		return wait, nil
	}
	vmi.Status.NodeName, vmi.Status.EvacuationNodeName, vmi.Status.MigrationEnd = target.Spec.NodeName, "", nil
	vmi.Status.Migrations++
	return 0, nil
}

// launch creates the pod that holds the VM after so many migrations.
func (r reconciler) launch(ctx context.Context, vmi *instance, migrations int) error {
	own := labels.Merge(selector(vmi), labels.Set{appLabel: launcher, "vm.kubevirt.io/name": vmi.Name})
	pod := vmi.Spec.Sandbox.Pod(podName(vmi, migrations), own, vmi, vmiKind)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, domainAnnotation, vmi.Name)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "descheduler.alpha.kubernetes.io/request-evict-only", "")
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	for _, name := range []string{"private", "public", "sockets", "libvirt-runtime", "ephemeral-disks"} {
		pod.Spec.Volumes = append(pod.Spec.Volumes, standin.EmptyDir(name, corev1.StorageMediumDefault))
	}
	if migrations > 0 {
		apart := standin.AntiAffinity(pod)
		apart.RequiredDuringSchedulingIgnoredDuringExecution = append(apart.RequiredDuringSchedulingIgnoredDuringExecution, standin.SameNodeAs(selector(vmi)))
	}
	return vmi.Spec.Sandbox.Create(ctx, r.client, pod)
}

// complete ends a pod that the VM has left. It stays on its node, as upstream's does.
func (r reconciler) complete(ctx context.Context, pod *corev1.Pod) error {
	if pod == nil || podutil.IsPodTerminal(pod) {
		return nil
	}
	const succeeded = `{"status":{"phase":"Succeeded","conditions":[{"type":"Ready","status":"False","reason":"PodCompleted"}]}}`
	return client.IgnoreNotFound(r.client.Status().Patch(ctx, pod, client.RawPatch(types.StrategicMergePatchType, []byte(succeeded))))
}

// syncBudget keeps the budget that a VM has up to KubeVirt 1.5. It covers both pods during a migration.
func (r reconciler) syncBudget(ctx context.Context, vmi *instance) error {
	b := standin.Budget{Namespace: vmi.Namespace, Name: "kubevirt-disruption-budget-" + suffix(vmi, 0), Selector: selector(vmi), MinAvailable: 1,
		Owners: []metav1.OwnerReference{*metav1.NewControllerRef(vmi, vmiKind)}}
	if !vmi.Spec.Sandbox.Legacy || vmi.Status.Phase == failed {
		return b.Delete(ctx, r.client)
	}
	if vmi.Status.EvacuationNodeName != "" {
		b.MinAvailable = 2
	}
	return b.Enforce(ctx, r.client)
}

func migratable(vmi *instance) condition {
	if vmi.Spec.NotMigratable {
		return condition{Type: "LiveMigratable", Status: metav1.ConditionFalse, Reason: "DisksNotLiveMigratable"}
	}
	return condition{Type: "LiveMigratable", Status: metav1.ConditionTrue}
}

func selector(vmi *instance) labels.Set { return labels.Set{createdByLabel: string(vmi.UID)} }

func podName(vmi *instance, migrations int) string {
	return launcher + "-" + vmi.Name + "-" + suffix(vmi, migrations)
}

// suffix looks like that of a generated name, but a repeated step gets the same.
func suffix(vmi *instance, n int) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, vmi.UID, n)))[:5]
}
