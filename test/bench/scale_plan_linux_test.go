package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

const (
	wide          = "wide"
	podsPerNode   = 20
	nodesPerTenth = 50
)

func BenchmarkScalePlan(b *testing.B) {
	c, nodes := newCopier(b), 0
	w := c.readWorkload()
	var kubectl cost
	var checks, singles []cost
	tenth, full := atBothSizes(b, func(tenths int) cost {
		for ; nodes < tenths*nodesPerTenth; nodes += nodesPerTenth {
			c.addCluster(wide, nodes, nodes+nodesPerTenth)
			w.addNodes(nodes)
		}
		args := []string{"plan", "-o", "json"}
		for n := range tenths {
			args = append(args, nodeName(wide, n*nodesPerTenth))
		}
		c.timePodListing(nodes * podsPerNode) // fills kubectl's discovery cache
		var costs, peer []cost
		for range runs {
			took, result := timeCommand(b, c.Cluster, "nodeshed", args...)
			var plan v1.Plan
			rig.Check(b, json.Unmarshal([]byte(result.Stdout), &plan))
			moving := 0
			for _, w := range plan.Workloads {
				if w.Verdict == v1.VerdictMoves && len(w.Budgets) == 1 {
					moving += int(w.Count)
				}
			}
			rig.Equal(b, "pods that move under a budget", moving, tenths*podsPerNode)
			costs, peer = append(costs, took), append(peer, c.timePodListing(nodes*podsPerNode))
		}
		kubectl = medianCost(peer)
		b.Logf("%d of %d nodes, with %d pods: plan %v; kubectl %v", tenths, nodes, nodes*podsPerNode, medianCost(costs), kubectl)
		check, single := c.timeCheck(nodes)
		checks, singles = append(checks, check), append(singles, single)
		return medianCost(costs)
	})
	atMost(b, "check-x-one-plan", ratio(checks[1].time, singles[1].time), 3)
	growsWithTheWork(b, "check", checks[0], checks[1])
	b.Logf("a copied pod has %d bytes", sizeOf(b, rig.Must(w.api.CoreV1().Pods(w.pod.Namespace).Get(b.Context(), "app-0-0", metav1.GetOptions{}))(b)))
	atMost(b, "x-kubectl", ratio(full.time, kubectl.time), 1)
	growsWithTheWork(b, "plan", tenth, full)
}

// timeCheck times the check of every node, in turns with the plan of one.
func (c *copier) timeCheck(nodes int) (check, plan cost) {
	var checks, plans []cost
	// Its time is nearly all spent on reading pods, so its growth is close to the limit, and takes more runs to tell.
	for range 3 * runs {
		took, result := timeCommand(c.b, c.Cluster, "nodeshed", "check", "--cluster", wide, "-o", "json")
		rig.Equal(c.b, "drainable nodes", strings.Count(result.Stdout, `"drainable": true`), nodes)
		single, _ := timeCommand(c.b, c.Cluster, "nodeshed", "plan", "--cluster", wide, "--action", "drain", nodeName(wide, 0), "-o", "json")
		checks, plans = append(checks, took), append(plans, single)
	}
	c.b.Logf("check of %d nodes %v; plan of one %v", nodes, medianCost(checks), medianCost(plans))
	return medianCost(checks), medianCost(plans)
}

// timePodListing times the peer: what it takes to look at every pod at all.
func (c *copier) timePodListing(copies int) cost {
	took, result := timeCommand(c.b, c.Cluster, "kubectl", "--context", c.Server, "get", "pods", "-A", "-o", "json")
	rig.Equal(c.b, "the copied pods that kubectl lists", strings.Count(result.Stdout, `"nodeName": "`+wide+"-"), copies)
	return took
}

// workload is the originals in the workload cluster.
type workload struct {
	b          *testing.B
	api        kubernetes.Interface
	node       *corev1.Node
	deployment *appsv1.Deployment
	set        *appsv1.ReplicaSet
	budget     *policyv1.PodDisruptionBudget
	pod        *corev1.Pod
}

func (c *copier) readWorkload() *workload {
	b, ctx, all := c.b, c.b.Context(), metav1.ListOptions{}
	w := &workload{b: b, api: c.Clients(b, c.Server)}
	w.pod = &rig.Must(w.api.CoreV1().Pods("default").List(ctx, all))(b).Items[0]
	w.node = rig.Must(w.api.CoreV1().Nodes().Get(ctx, w.pod.Spec.NodeName, metav1.GetOptions{}))(b)
	w.deployment = &rig.Must(w.api.AppsV1().Deployments("default").List(ctx, all))(b).Items[0]
	w.set = &rig.Must(w.api.AppsV1().ReplicaSets("default").List(ctx, all))(b).Items[0]
	w.budget = &rig.Must(w.api.PolicyV1().PodDisruptionBudgets("default").List(ctx, all))(b).Items[0]
	// The sandbox's own pods and nodes are leaner than real ones.
	for n := range 20 {
		container := &w.pod.Spec.Containers[0]
		container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", n), Value: strings.Repeat("x", 40)})
		w.node.Status.Images = append(w.node.Status.Images, corev1.ContainerImage{Names: []string{fmt.Sprintf("example.com/image@sha256:%064d", n)}})
	}
	delete(w.node.Labels, "sandbox.nodeshed.io/power") // no kubelet is to rewrite the copies
	return w
}

// addNodes adds a tenth of the nodes, and workloads that each have a pod on every one of them.
func (w *workload) addNodes(from int) {
	ctx := w.b.Context()
	inParallel(w.b, from, from+nodesPerTenth, func(n int) error {
		node := w.node.DeepCopy()
		renew(node, nodeName(wide, n), nil)
		node.Labels[corev1.LabelHostname], node.Spec.ProviderID = node.Name, providerID(node.Name)
		node, err := w.api.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		// Admission taints a new node as not ready, and the controller that would lift that is suspended.
		node.Spec.Taints = nil
		_, err = w.api.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
		return err
	})
	for app := range podsPerNode {
		set := w.addDeployment(fmt.Sprint("app-", from/nodesPerTenth*podsPerNode+app))
		pods := w.api.CoreV1().Pods(set.Namespace)
		inParallel(w.b, from, from+nodesPerTenth, func(n int) error {
			pod := w.pod.DeepCopy()
			renew(pod, fmt.Sprint(set.Name, "-", n), set)
			// A pod that is created with its node's name counts as pinned there, which would spare the plan its placing.
			pod.Labels, pod.Spec.NodeName = set.Spec.Selector.MatchLabels, ""
			pod, err := pods.Create(ctx, pod, metav1.CreateOptions{})
			if err != nil {
				return err
			}
			bound := pods.Bind(ctx, &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: nodeName(wide, n)}}, metav1.CreateOptions{})
			pod.Status, pod.ResourceVersion = w.pod.Status, ""
			_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
			return errors.Join(bound, err)
		})
	}
}

func (w *workload) addDeployment(name string) *appsv1.ReplicaSet {
	const replicas, spare = nodesPerTenth, 5
	b, ctx, selector := w.b, w.b.Context(), rig.Selector(name)
	d, set, budget := w.deployment.DeepCopy(), w.set.DeepCopy(), w.budget.DeepCopy()

	renew(d, name, nil)
	d.Spec.Replicas, d.Spec.Selector, d.Spec.Template.Labels = new(int32(replicas)), selector, selector.MatchLabels
	d = rig.Must(w.api.AppsV1().Deployments(d.Namespace).Create(ctx, d, metav1.CreateOptions{}))(b)

	renew(budget, name, nil)
	budget.Spec.Selector, budget.Spec.MaxUnavailable = selector, new(intstr.FromInt(spare))
	budgets := w.api.PolicyV1().PodDisruptionBudgets(d.Namespace)
	budget = rig.Must(budgets.Create(ctx, budget, metav1.CreateOptions{}))(b)
	budget.Status = w.budget.Status
	budget.Status.ExpectedPods, budget.Status.CurrentHealthy, budget.Status.DesiredHealthy, budget.Status.DisruptionsAllowed = replicas, replicas, replicas-spare, spare
	rig.Must(budgets.UpdateStatus(ctx, budget, metav1.UpdateOptions{}))(b)

	renew(set, name, d)
	set.Spec.Replicas, set.Spec.Selector, set.Spec.Template = d.Spec.Replicas, selector, d.Spec.Template
	return rig.Must(w.api.AppsV1().ReplicaSets(d.Namespace).Create(ctx, set, metav1.CreateOptions{}))(b)
}
