package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func TestTheForecastAgreesWithTheServer(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			forecastAgrees(t, rand.New(rand.NewPCG(seed, 1)))
		})
	}
}

func forecastAgrees(t *testing.T, random *rand.Rand) {
	p := drains.NewPool(t, 3)
	a := p.Apps(p.M[0], p.M[1])
	bounds := []string{"", "min 0", "min 1", "min 2", "min 3", "min 50%", "min 100%", "max 0", "max 1", "max 2", "max 34%"}
	floors, fewest := map[string]int{}, map[string]func() int{}
	var apps []string
	for i := range 10 {
		app, replicas := fmt.Sprint("app", i), 1+random.Int32N(3)
		apps = append(apps, app)
		switch random.IntN(4) {
		case 0:
			a.StatefulSet(app, replicas)
		case 1:
			for n := range replicas {
				a.Pod(fmt.Sprint(app, "-", n), rig.Labelled("app", app))
			}
			a.AwaitRunning(app, int(replicas))
		default:
			a.Deployment(app, replicas)
		}
		for n := range []int{1, 1, 1, 1, 1, 1, 2}[random.IntN(7)] {
			if bound := bounds[random.IntN(len(bounds))]; bound != "" {
				name := fmt.Sprint(app, "-", n)
				a.Budget(name, app, bound)
				b := rig.Must(a.API.PolicyV1().PodDisruptionBudgets(a.NS).Get(t.Context(), name, metav1.GetOptions{}))(t)
				floors[app] = max(floors[app], min(int(b.Status.DesiredHealthy), int(replicas)))
			}
		}
		fewest[app] = a.WatchReady(app)
	}
	a.Open(p.M[2])

	var plan v1.Plan
	rig.Check(t, json.Unmarshal([]byte(a.Run("plan", p.M[0].Node, p.M[1].Node, "-o", "json").Want(t, 4).Stdout), &plan))
	never := map[string]int{}
	for _, w := range plan.Workloads {
		if w.Verdict == v1.VerdictNever {
			never[w.Name[:len("app0")]] += int(w.Count)
		}
	}
	if len(never) == 0 || len(never) == len(apps) {
		t.Fatalf("this seed tests only one kind of verdict: %v", never)
	}

	r := a.Begin("remove", p.M[0].Node, p.M[1].Node)
	var left []string
	rig.Eventually(t, "exactly the pods that can never be evicted to be left", func() error {
		stuck := map[string]int{}
		left = nil
		for _, pod := range rig.Must(a.API.CoreV1().Pods(a.NS).List(t.Context(), metav1.ListOptions{}))(t).Items {
			if !rig.Ready(&pod) {
				return fmt.Errorf("%s is not ready", pod.Name)
			} else if pod.Spec.NodeName != p.M[2].Node {
				stuck[pod.Labels["app"]]++
				left = append(left, pod.Name)
			}
		}
		return rig.Unless(fmt.Sprint(stuck) == fmt.Sprint(never), "left %v, foreseen %v", stuck, never)
	})
	// The server itself must agree.
	for _, name := range left {
		err := a.API.CoreV1().RESTClient().Post().Namespace(a.NS).Resource("pods").Name(name).SubResource("eviction").MaxRetries(0).
			Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: name}}).Do(t.Context()).Error()
		if err == nil {
			t.Errorf("the server evicted %s, which the forecast said it never would", name)
		}
	}
	for _, app := range apps {
		if low := fewest[app](); low < floors[app] {
			t.Errorf("%s fell to %d ready pods, below its budget's %d", app, low, floors[app])
		}
	}
	_, deletions := a.Requests()
	rig.Equal(t, "pods deleted past the Eviction API", len(deletions), 0)
	a.Run("cancel", r.Name).Want(t, 0)
	if slices.ContainsFunc(p.Events("destroyed"), func(e rig.Entry) bool { return len(e.Pods) > 0 }) {
		t.Error("a VM was destroyed with pods on it")
	}
}
