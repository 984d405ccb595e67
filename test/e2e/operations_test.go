package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func operateWith(t *testing.T, c rig.Cluster, kubeconfig string, args ...string) *rig.Operator {
	t.Helper()
	o := rig.Must(sandbox.StartOperator(kubeconfig, append(args, "-n", c.Namespace, "--metrics-listen", "127.0.0.1:0")...))(t)
	t.Cleanup(o.Kill)
	o.AwaitLog(t, "Starting workers")
	return o
}

func TestMetricsFollowARemovalAcrossARestart(t *testing.T) {
	t.Parallel()
	c := isolated()
	a := blocked(t, c)
	cluster, served := "cluster_name="+c.Name, rig.Metrics{}
	faulty := rig.Must(sandbox.NewProxy())(t)
	o := operateWith(t, c, faulty.Kubeconfig, "--leader-elect=false")
	await := func(want float64, name string, labels ...string) {
		t.Helper()
		o.AwaitMetric(t, want, name, labels...)
		for name, family := range o.Scrape(t) {
			family.Metric = append(family.Metric, served[name].GetMetric()...)
			served[name] = family
		}
	}

	c.ApplyRemoval(t, "targets: [{name: absent}]").End(v1.PhaseRefused)
	await(1, "nodeshed_removals_finished_total", "action=Remove", "outcome=Refused")
	r := a.Begin("remove", a.M[0].Node)
	r.Blocked(v1.CauseBudget, "never")

	o.Kill()
	o = operateWith(t, c, faulty.Kubeconfig, "--leader-elect=false")
	await(1, "nodeshed_leader")
	await(1, "nodeshed_cluster_reachable", cluster)
	await(1, "nodeshed_removals", cluster, "phase=Refused")
	await(1, "nodeshed_removals", cluster, "phase=Running")
	await(1, "nodeshed_machines", cluster, "state=Draining")
	await(1, "nodeshed_blockers", cluster, "cause=Budget")
	await(0, "nodeshed_pool_held")
	await(0, "nodeshed_budget_overrides_total")
	await(0, "nodeshed_removals_finished_total")

	sandbox.Order(t, "cut", c.Name)
	await(1, "nodeshed_blockers", cluster, "cause=Unreachable")
	if up, found := o.Scrape(t).Sum("nodeshed_cluster_reachable", cluster); up != 0 || !found {
		t.Errorf("a cluster that is cut off is reachable=%g (served: %t)", up, found)
	}
	sandbox.Order(t, "mend", c.Name)

	// While its size cannot be written, the pool stays paused.
	letThrough := faulty.Inject(func(r rig.Request) bool {
		refused := countWrite(r, a.Pool)
		if refused {
			r.Fail(apierrors.NewServiceUnavailable("injected"))
		}
		return refused
	})
	a.Run("edit", r.Name, "--disable-eviction").Want(t, 0)
	await(1, "nodeshed_budget_overrides_total")
	await(1, "nodeshed_pool_held", cluster, "pool="+a.Name)
	await(1, "nodeshed_machines", cluster, "state=Deleting")
	letThrough()

	ended := r.End(v1.PhaseSucceeded)
	await(1, "nodeshed_removals_finished_total", "action=Remove", "outcome=Succeeded")
	await(float64(ended.Status.FinishedAt.Unix()), "nodeshed_removal_last_finished_timestamp_seconds", cluster, "outcome=Succeeded")
	await(1, "nodeshed_machine_state_duration_seconds", "state=Draining")
	for _, name := range []string{"nodeshed_pool_held", "nodeshed_blockers", "nodeshed_machines", "nodeshed_cluster_reachable"} {
		await(0, name)
	}
	drained := ended.Status.Machines[0]
	for _, series := range o.Scrape(t)["nodeshed_machine_state_duration_seconds"].GetMetric() {
		if series.GetLabel()[0].GetValue() == "Draining" {
			rig.Equal(t, "seconds of draining", series.GetHistogram().GetSampleSum(), drained.Since(v1.StateDetaching).Sub(drained.Since(v1.StateDraining)).Seconds())
		}
	}

	a.TakeStock()
	a.Begin("drain", a.M[0].Node, "--disable-eviction", "--allow", "capacity").End(v1.PhaseSucceeded)
	await(1, "nodeshed_maintenance_nodes", cluster, "overdue=false")
	stuck := c.NewPool(t, 1, "strategy: OnDelete")
	stuck.Change("outOfStock: true")
	stuck.BeginRotation("rotate", stuck.Name).Blocked(v1.CauseReplacement, "InsufficientCapacity")
	await(1, "nodeshed_rotations", cluster, "phase=Running")
	await(1, "nodeshed_rotation_machines", cluster, "state=Waiting")
	await(1, "nodeshed_rotation_extra_machines", cluster, "pool="+stuck.Name)
	checkAlertsAndDocs(t, served)
}

// checkAlertsAndDocs holds the example rules, and the page on metrics, to what an operator has served.
func checkAlertsAndDocs(t *testing.T, served rig.Metrics) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations map[string]string
			}
		}
	}
	rig.Check(t, yaml.Unmarshal(rig.Must(os.ReadFile(filepath.Join(rig.Root(), "deploy", "alerts.yaml")))(t), &file))
	docs := string(rig.Must(os.ReadFile(filepath.Join(rig.Root(), "docs", "reference", "metrics.md")))(t))
	for name := range served {
		if strings.HasPrefix(name, "nodeshed_") {
			rig.Contains(t, docs, "`"+name+"`")
		}
	}
	metric, label := regexp.MustCompile(`nodeshed_\w+`), regexp.MustCompile(`\$labels\.(\w+)|(\w+)="`)
	for _, rule := range file.Groups[0].Rules {
		rig.Contains(t, docs, "`"+rule.Alert+"`")
		names := metric.FindAllString(rule.Expr, -1)
		if len(names) == 0 {
			t.Errorf("%s uses no metric of ours", rule.Alert)
		}
		for _, name := range names {
			if served[name] == nil {
				t.Errorf("%s uses %s, which was never served", rule.Alert, name)
				continue
			}
			for _, used := range label.FindAllStringSubmatch(rule.Expr+fmt.Sprint(rule.Annotations), -1) {
				if !slices.ContainsFunc(served[name].GetMetric()[0].GetLabel(), func(l *dto.LabelPair) bool { return l.GetName() == used[1]+used[2] }) {
					t.Errorf("%s uses %s, which is no label of %s", rule.Alert, used[0], name)
				}
			}
		}
	}
}

func TestPodsAreWatchedOnlyDuringARemovalAndSecretsNever(t *testing.T) {
	t.Parallel()
	c := isolated()
	a := blocked(t, c)
	var secret corev1.Secret
	rig.Check(t, c.Management.Get(t.Context(), client.ObjectKey{Namespace: c.Namespace, Name: c.Name + "-kubeconfig"}, &secret))
	management, workload := rig.NewTap(t, rig.Must(os.ReadFile(sandbox.Kubeconfig()))(t)), rig.NewTap(t, secret.Data["value"])
	secret.Data["value"] = rig.Must(os.ReadFile(workload.Kubeconfig))(t)
	rig.Check(t, c.Management.Update(t.Context(), &secret))

	o := operateWith(t, c, management.Kubeconfig, "--leader-elect=false")
	c.Kubectl("{apiVersion: nodeshed.io/v1, kind: PoolPolicy, metadata: {name: all}, spec: {drain: {enabled: true}}}", "apply", "-n", c.Namespace, "-f", "-").Want(t, 0)
	a.Await("the policy's hook", hooked)
	o.Scrape(t)
	rig.Equal(t, "reads of an idle cluster", workload.Reads(func(rig.Read) bool { return true }), "[]")

	r := c.ApplyRemoval(t, rig.Targets(a.M[0]))
	r.Blocked(v1.CauseBudget, "never")
	rig.Equal(t, "watches of pods", len(workload.Reads(func(r rig.Read) bool { return r.Last == "pods" && r.Watch && r.Open })), 1)
	a.Run("cancel", r.Name)
	r.End(v1.PhaseCancelled)
	rig.Eventually(t, "the watches to end", func() error {
		open := workload.Reads(func(r rig.Read) bool { return r.Open })
		return rig.Unless(len(open) == 0, "%v", open)
	})

	rig.Equal(t, "it read its one Secret", len(management.Reads(func(r rig.Read) bool { return r.Last == secret.Name })) > 0, true)
	rig.Equal(t, "watches, and whole lists, of Secrets", management.Reads(func(r rig.Read) bool {
		return r.Last == "secrets" && (r.Watch || !r.Query.Has("labelSelector"))
	}), "[]")
}

func hooked(m rig.Machine) bool {
	return m.Annotations["pre-drain.delete.hook.machine.cluster.x-k8s.io/nodeshed"] != ""
}

func TestEveryDoorRefusesTooManyTargets(t *testing.T) {
	t.Parallel()
	var names []string
	form := url.Values{"action": {"remove"}}
	removal := &v1.NodeRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: plain.Namespace, GenerateName: "many-"}, Spec: v1.NodeRemovalSpec{Cluster: plain.Name}}
	for n := range v1.MaxTargets + 1 {
		names = append(names, fmt.Sprint("node-", n))
		form.Add("machine", fmt.Sprintf("%036d", n))
		removal.Spec.Targets = append(removal.Spec.Targets, v1.Target{Name: names[n]})
	}

	tap := rig.NewTap(t, rig.Must(os.ReadFile(sandbox.Kubeconfig()))(t))
	oneMessage(t, sandbox.Launch(tap.Kubeconfig, strings.Join(names, "\n"), "nodeshed", "remove", "--yes", "-f", "-").Result(), 2, "at most 1000 machines")
	rig.Equal(t, "reads before the refusal", tap.Reads(func(rig.Read) bool { return true }), "[]")

	dashboard := sandbox.StartDashboard(t, "-n", plain.Namespace, "--cluster", plain.Name)
	for _, step := range []string{"plan", "run"} {
		status, body := dashboard.Post(t, "/clusters/default/"+plain.Name+"/"+step, form)
		rig.Equal(t, "the status of "+step, status, http.StatusBadRequest)
		rig.Contains(t, body, "at most 1000 machines")
	}

	rig.Contains(t, fmt.Sprint(plain.Management.Create(t.Context(), removal, client.DryRunAll)), "must have at most 1000 items")
	removal.Spec.Targets = removal.Spec.Targets[:v1.MaxTargets]
	rig.Check(t, plain.Management.Create(t.Context(), removal, client.DryRunAll))
}
