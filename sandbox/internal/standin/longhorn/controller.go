package longhorn

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nodeshed/nodeshed/sandbox/internal/kube"
	"github.com/nodeshed/nodeshed/sandbox/internal/standin"
)

// detachPoll is how often a cordoned node's volumes are looked at. It saves a watch that would run all the time.
const detachPoll = 500 * time.Millisecond

var managerLabels = labels.Set{
	"longhorn.io/component": "instance-manager", "longhorn.io/managed-by": "longhorn-manager",
	"longhorn.io/instance-manager-type": "aio", "longhorn.io/data-engine": "v1",
}

type reconciler struct{ client client.Client }

func (r reconciler) step(ctx context.Context, s *setting) (wait time.Duration, err error) {
	nodes, pods, err := r.observe(ctx, s)
	if err != nil {
		return 0, err
	}
	for _, node := range nodes {
		switch {
		case node.Spec.Unschedulable:
			var again time.Duration
			again, err = r.release(ctx, s, node.Name)
			wait = max(wait, again)
		case admits(node, s.Spec.Sandbox):
			err = r.protect(ctx, s, node.Name, pods)
		}
		if err != nil {
			return 0, err
		}
	}
	rebuilt, err := r.replicate(ctx, s, nodes, pods)
	if err != nil {
		return 0, err
	}
	return cmp.Or(wait, rebuilt), r.prune(ctx, s, nodes)
}

func (r reconciler) observe(ctx context.Context, s *setting) ([]corev1.Node, standin.Pods, error) {
	var nodes corev1.NodeList
	if err := r.client.List(ctx, &nodes, client.MatchingLabels(s.Spec.Sandbox.Template.Spec.NodeSelector)); err != nil {
		return nil, nil, err
	}
	pods, err := standin.ListPods(ctx, r.client, s.Namespace, managerLabels)
	return nodes.Items, pods, err
}

// admits stands in for the scheduler, which a pod with a nodeName never meets.
func admits(node corev1.Node, s standin.Settings) bool {
	return !node.Spec.Unschedulable && !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		tolerated := slices.ContainsFunc(s.Template.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == taint.Key })
		return !tolerated && taint.Effect != corev1.TaintEffectPreferNoSchedule
	})
}

// protect gives a schedulable node its instance manager, with a budget that allows nothing.
func (r reconciler) protect(ctx context.Context, s *setting, node string, pods standin.Pods) error {
	b := budget(s, node)
	if err := b.Enforce(ctx, r.client); err != nil || pods.Named(b.Name) != nil {
		return err
	}
	manager := &instanceManager{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: b.Name}}
	if _, err := controllerutil.CreateOrUpdate(ctx, r.client, manager, func() error {
		manager.Labels, manager.Spec.NodeID = b.Selector, node
		return controllerutil.SetOwnerReference(s, manager, r.client.Scheme())
	}); err != nil {
		return err
	}
	pod := s.Spec.Sandbox.Pod(manager.Name, b.Selector, manager, managerKind)
	pod.Spec.NodeName, pod.Spec.RestartPolicy = node, corev1.RestartPolicyNever
	pod.Spec.Volumes = append(pod.Spec.Volumes,
		corev1.Volume{Name: "host-root", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}},
		corev1.Volume{Name: "engine-binaries", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib/longhorn/engine-binaries/"}}})
	return s.Spec.Sandbox.Create(ctx, r.client, pod)
}

// release deletes a cordoned node's budget once no volume is attached to it.
func (r reconciler) release(ctx context.Context, s *setting, node string) (time.Duration, error) {
	var attachments storagev1.VolumeAttachmentList
	if err := r.client.List(ctx, &attachments); err != nil {
		return 0, err
	}
	if slices.ContainsFunc(attachments.Items, func(a storagev1.VolumeAttachment) bool { return a.Spec.NodeName == node }) {
		return detachPoll, nil
	}
	return 0, budget(s, node).Delete(ctx, r.client)
}

// prune deletes the instance managers of nodes that are gone. No garbage collector would take their budgets.
func (r reconciler) prune(ctx context.Context, s *setting, nodes []corev1.Node) error {
	var managers kube.List[instanceManager, *instanceManager]
	if err := r.client.List(ctx, &managers, client.InNamespace(s.Namespace)); err != nil {
		return err
	}
	for _, m := range managers.Items {
		if slices.ContainsFunc(nodes, func(n corev1.Node) bool { return n.Name == m.Spec.NodeID }) {
			continue
		}
		if err := budget(s, m.Spec.NodeID).Delete(ctx, r.client); err != nil {
			return err
		}
		if err := r.client.Delete(ctx, &m); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// budget has no owner and no labels, as upstream's.
func budget(s *setting, node string) standin.Budget {
	return standin.Budget{Namespace: s.Namespace, Name: managerName(node), MinAvailable: 1, Selector: labels.Merge(managerLabels, labels.Set{nodeLabel: node})}
}

func managerName(node string) string {
	sum := sha256.Sum256([]byte(node))
	return fmt.Sprintf("instance-manager-%x", sum[:16])
}
