package forecast

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/test/rig"
)

// view is a lane's nodes and pods at one moment.
type view struct {
	nodes   []corev1.Node
	pods    []corev1.Pod
	budgets []policyv1.PodDisruptionBudget
	// wanted is how many pods each workload's controller wants.
	wanted map[string]int
	// unrest is what some controller has yet to do.
	unrest error
}

func (l *lane) look(s *scenario) *view {
	v := &view{
		nodes:   l.poolNodes(),
		pods:    listed(l, &corev1.PodList{}, client.InNamespace(l.NS)).Items,
		budgets: listed(l, &policyv1.PodDisruptionBudgetList{}, client.InNamespace(l.NS)).Items,
		wanted:  map[string]int{},
	}
	slices.SortFunc(v.pods, func(a, b corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	v.unrest = cmp.Or(nodesUnrest(v.nodes), v.podsUnrest(), v.budgetsUnrest())
	for _, w := range s.Workloads {
		v.unrest = cmp.Or(v.unrest, l.controllerUnrest(v, w))
	}
	return v
}

func (v *view) podsOf(w *workload) (pods []*corev1.Pod) {
	for i := range v.pods {
		if v.pods[i].Labels["app"] == w.Name {
			pods = append(pods, &v.pods[i])
		}
	}
	return pods
}

func count[T any](all []T, matches func(T) bool) (n int) {
	for _, one := range all {
		if matches(one) {
			n++
		}
	}
	return n
}

func scheduled(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }

// pending counts the pods that have no node, and those that a StatefulSet holds back behind one of them.
func (v *view) pending(w *workload) int {
	return max(0, v.wanted[w.Name]-count(v.podsOf(w), scheduled))
}

// whyUnschedulable is the scheduler's message, and empty until it has tried the pod.
func whyUnschedulable(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			return c.Message
		}
	}
	return ""
}

func nodesUnrest(nodes []corev1.Node) error {
	for _, n := range nodes {
		has := func(part string) bool {
			return slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return strings.Contains(t.Key, part) })
		}
		if has(corev1.TaintNodeNotReady) || has("uninitialized") || has(corev1.TaintNodeUnschedulable) != n.Spec.Unschedulable {
			return fmt.Errorf("node %s has the taints %v", n.Name, n.Spec.Taints)
		}
	}
	return nil
}

func (v *view) podsUnrest() error {
	for i := range v.pods {
		pod := &v.pods[i]
		crashLoops := metav1.HasAnnotation(pod.ObjectMeta, "sandbox.nodeshed.io/crash-loop") && pod.Status.Phase == corev1.PodRunning
		switch {
		case pod.DeletionTimestamp != nil:
			return fmt.Errorf("%s is terminating", pod.Name)
		case !scheduled(pod) && whyUnschedulable(pod) == "":
			return fmt.Errorf("the scheduler has not tried %s", pod.Name)
		case scheduled(pod) && !rig.Ready(pod) && !crashLoops && !ofDaemonSet(pod):
			return fmt.Errorf("%s is starting", pod.Name)
		}
	}
	return nil
}

func ofDaemonSet(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == daemonSet
}

func covers(b *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	return labels.SelectorFromSet(b.Spec.Selector.MatchLabels).Matches(labels.Set(pod.Labels))
}

func (v *view) budgetsUnrest() error {
	for _, b := range v.budgets {
		ready := count(v.pods, func(pod corev1.Pod) bool { return covers(&b, &pod) && rig.Ready(&pod) })
		if b.Status.ObservedGeneration < b.Generation || int(b.Status.CurrentHealthy) != ready || len(b.Status.DisruptedPods) > 0 {
			return fmt.Errorf("budget %s has %d ready pods, and the status %+v", b.Name, ready, b.Status)
		}
	}
	return nil
}

// controllerUnrest also records how many pods the controller wants.
func (l *lane) controllerUnrest(v *view, w *workload) error {
	pods, wanted, seen := v.podsOf(w), 0, true
	switch w.Kind {
	case barePod:
		wanted = len(pods)
	case daemonSet:
		set := cached(l, w.Name, &appsv1.DaemonSet{})
		// A pod outlives its Node for up to a minute.
		wanted, seen = max(len(pods), int(set.Status.DesiredNumberScheduled)), set.Status.ObservedGeneration == set.Generation
	case job:
		j := cached(l, w.Name, &batchv1.Job{})
		if !slices.ContainsFunc(j.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobFailureTarget }) {
			wanted = int(*j.Spec.Parallelism)
		}
	case statefulSet:
		set := cached(l, w.Name, &appsv1.StatefulSet{})
		wanted, seen = int(*set.Spec.Replicas), set.Status.ObservedGeneration == set.Generation
	case deployment:
		wanted, seen = l.deploymentWants(w)
	}
	v.wanted[w.Name] = wanted
	heldBack := w.OrderedReady && len(pods) < wanted && count(pods, scheduled) < len(pods)
	return rig.Unless(seen && (len(pods) == wanted || heldBack), "%s has %d of %d pods, or has not seen its spec", w.Name, len(pods), wanted)
}

func (l *lane) deploymentWants(w *workload) (wanted int, seen bool) {
	d := cached(l, w.Name, &appsv1.Deployment{})
	for _, set := range listed(l, &appsv1.ReplicaSetList{}, client.InNamespace(l.NS), client.MatchingLabels{"app": w.Name}).Items {
		wanted += int(*set.Spec.Replicas)
	}
	replicas := *d.Spec.Replicas
	seen = d.Status.ObservedGeneration == d.Generation && (wanted == int(replicas) || w.TwoRevisions && wanted > int(replicas))
	for _, hpa := range listed(l, &autoscalingv2.HorizontalPodAutoscalerList{}, client.InNamespace(l.NS)).Items {
		if hpa.Name == w.Name && (replicas < *hpa.Spec.MinReplicas || replicas > hpa.Spec.MaxReplicas) {
			seen = false
		}
	}
	return wanted, seen
}

// shape leaves out the scheduler's messages, which count other lanes' nodes and so keep changing.
func (v *view) shape() string {
	var b strings.Builder
	for i := range v.pods {
		fmt.Fprint(&b, v.pods[i].UID, v.pods[i].Spec.NodeName, rig.Ready(&v.pods[i]))
	}
	for _, n := range v.nodes {
		fmt.Fprint(&b, n.Name, n.Spec.Unschedulable, len(n.Spec.Taints))
	}
	return b.String()
}

// awaitRest waits until no controller has anything left to do, and nothing has changed for as long as quiet asks.
func (l *lane) awaitRest(s *scenario, quiet func(*view) time.Duration) (v *view) {
	l.T.Helper()
	l.awaitCache()
	shape, since := "", time.Now()
	l.await("the cluster to come to rest", func() error {
		v = l.look(s)
		if now := v.shape(); now != shape || v.unrest != nil {
			shape, since = now, time.Now()
		}
		return cmp.Or(v.unrest, rig.Unless(time.Since(since) >= quiet(v), "it keeps changing, or the removal does not end"))
	})
	return v
}

func (v *view) anyPending() bool {
	return slices.ContainsFunc(v.pods, func(pod corev1.Pod) bool { return !scheduled(&pod) })
}

// briefly is enough for an idle scheduler, which retries a pod at the event that could help it.
func briefly(v *view) time.Duration {
	if v.anyPending() {
		return 1500 * time.Millisecond
	}
	return 200 * time.Millisecond
}

// pastBackoff outlasts the scheduler's longest backoff, of 10 s.
func pastBackoff(*view) time.Duration { return 11 * time.Second }

// surely is enough for a busy scheduler too. Nothing on a pod shows whether a retry is due.
func surely(v *view) time.Duration {
	if v.anyPending() {
		return pastBackoff(v)
	}
	return briefly(v)
}
