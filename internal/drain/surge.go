package drain

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/again"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// A surge is recorded on its Deployment, in the write that makes it. These are
// labels because a Deployment's annotations are copied to its ReplicaSets for good.
const (
	surgedByLabel   = "nodeshed.io/surged-by"
	surgedFromLabel = "nodeshed.io/surged-from"
	surgedToLabel   = "nodeshed.io/surged-to"
)

// surgeWait starts a surge if the pod needs one, and says what the pod waits for if that is a surge.
func (p *Pass) surgeWait(t *Target, pod verdict.Pod, ruling verdict.Ruling) string {
	d := p.World.DeploymentOf(pod.Pod)
	if d == nil || !pod.Guarded() {
		return ""
	}
	name := "Deployment " + d.Namespace + "/" + d.Name
	switch by := types.UID(d.Labels[surgedByLabel]); {
	case by == p.Removal.UID && ruling.Answer > verdict.Charged && t.Settings.Surge:
		return fmt.Sprintf("%s is surged from %s to %s replicas, and the new pod is not ready yet", name, d.Labels[surgedFromLabel], d.Labels[surgedToLabel])
	case by == p.Removal.UID:
		return ""
	case by != "":
		// Its allowance is on loan, and may be taken back at any moment.
		return name + " is surged by another removal, which goes first"
	case !t.Settings.Surge:
		return ""
	case d.Status.ObservedGeneration < d.Generation || d.Status.Replicas > ptr.Deref(d.Spec.Replicas, 1) && d.Status.UpdatedReplicas == d.Status.Replicas:
		// The budget may still count a pod that the end of a surge is taking away.
		return name + " has yet to settle at its replica count"
	case ruling.Answer != verdict.Never:
		return ""
	}
	surge := verdict.SurgeFor(p.World, pod)
	if surge.Declined != "" {
		return ""
	}
	if !slices.ContainsFunc(p.surges, func(s verdict.Surge) bool { return s.Deployment == d }) {
		p.surges = append(p.surges, surge)
	}
	return name + " is being surged"
}

// SurgedBy returns the removal that has added replicas to a Deployment, if one has, and the count before that.
func SurgedBy(d *appsv1.Deployment) (removal types.UID, from string) {
	return types.UID(d.Labels[surgedByLabel]), d.Labels[surgedFromLabel]
}

// Surges lists the surges that Act starts.
func (p *Pass) Surges() []verdict.Surge { return p.surges }

func (p *Pass) startSurges(ctx context.Context) error {
	for _, s := range p.surges {
		want := s.Deployment.DeepCopy()
		from := ptr.Deref(want.Spec.Replicas, 1)
		want.Spec.Replicas = new(from + s.By)
		want.Labels = labels.Merge(want.Labels, labels.Set{
			surgedByLabel: string(p.Removal.UID), surgedFromLabel: strconv.Itoa(int(from)), surgedToLabel: strconv.Itoa(int(from + s.By)),
		})
		if err := patchDeployment(ctx, p.API, s.Deployment, want); err != nil {
			return err
		}
	}
	return nil
}

// ClaimSurges names the removal on each Deployment that it might surge for a node, for EndSurges to take back.
func ClaimSurges(ctx context.Context, api kubernetes.Interface, world *workload.Snapshot, node verdict.Node, removal fleet.Owner) error {
	for _, pod := range node.Judge(world, world.PodsOn(node.Name)) {
		cached := world.DeploymentOf(pod.Pod)
		if cached == nil || !pod.Guarded() {
			continue
		}
		d, err := api.AppsV1().Deployments(cached.Namespace).Get(ctx, cached.Name, metav1.GetOptions{})
		if err == nil && d.Labels[surgedByLabel] == "" {
			want := d.DeepCopy()
			metav1.SetMetaDataLabel(&want.ObjectMeta, surgedByLabel, string(removal.UID))
			err = patchDeployment(ctx, api, d, want)
		}
		// Where this is denied, so is a surge.
		if client.IgnoreNotFound(err) != nil && !again.Denied(err) {
			return err
		}
	}
	return nil
}

// EndSpentSurges restores each Deployment of the removal's that has no pod left on the nodes.
func EndSpentSurges(ctx context.Context, api kubernetes.Interface, world *workload.Snapshot, removal fleet.Owner, nodes []string) error {
	for _, d := range world.Deployments {
		if d.Labels[surgedByLabel] != string(removal.UID) || hasPodOn(world, d, nodes) {
			continue
		}
		if err := endSurge(ctx, api, d); err != nil {
			return err
		}
	}
	return nil
}

func hasPodOn(world *workload.Snapshot, d *appsv1.Deployment, nodes []string) bool {
	for _, node := range nodes {
		for _, pod := range world.Pods[node] {
			if world.DeploymentOf(pod) == d {
				return true
			}
		}
	}
	return false
}

// EndSurges restores every Deployment that the removal has surged, whatever a cache shows.
func EndSurges(ctx context.Context, api kubernetes.Interface, removal fleet.Owner) error {
	list, err := api.AppsV1().Deployments("").List(ctx, metav1.ListOptions{LabelSelector: labels.Set{surgedByLabel: string(removal.UID)}.String()})
	if err != nil {
		return fmt.Errorf("listing surged Deployments: %w", err)
	}
	for i := range list.Items {
		if err := endSurge(ctx, api, &list.Items[i]); err != nil {
			return err
		}
	}
	return nil
}

// EndSurge restores one Deployment, if that removal has surged it.
func EndSurge(ctx context.Context, api kubernetes.Interface, key types.NamespacedName, removal types.UID) error {
	d, err := api.AppsV1().Deployments(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil || d.Labels[surgedByLabel] != string(removal) {
		return client.IgnoreNotFound(err)
	}
	return endSurge(ctx, api, d)
}

// endSurge leaves the count alone if someone else has set it meanwhile.
func endSurge(ctx context.Context, api kubernetes.Interface, d *appsv1.Deployment) error {
	want := d.DeepCopy()
	from, err := strconv.ParseInt(d.Labels[surgedFromLabel], 10, 32)
	if err == nil && strconv.Itoa(int(ptr.Deref(d.Spec.Replicas, 1))) == d.Labels[surgedToLabel] {
		want.Spec.Replicas = new(int32(from))
	}
	for _, key := range []string{surgedByLabel, surgedFromLabel, surgedToLabel} {
		delete(want.Labels, key)
	}
	return patchDeployment(ctx, api, d, want)
}

func patchDeployment(ctx context.Context, api kubernetes.Interface, from, to *appsv1.Deployment) error {
	patch, err := client.MergeFromWithOptions(from, client.MergeFromWithOptimisticLock{}).Data(to)
	if err == nil {
		_, err = api.AppsV1().Deployments(from.Namespace).Patch(ctx, from.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("scaling Deployment %s/%s: %w", from.Namespace, from.Name, err)
	}
	return nil
}
