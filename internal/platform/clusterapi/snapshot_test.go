package clusterapi

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

const (
	controlPlane = "cp: {kind: KubeadmControlPlane, spec: {replicas: 3}}"
	// newerSet makes web-a the old set, by a revision that is higher only as a number.
	newerSet = `web-b: {kind: MachineSet, spec: {replicas: 1}, metadata: {annotations: {machinedeployment.clusters.x-k8s.io/revision: "10"},
  ownerReferences: [{kind: MachineDeployment, name: web, uid: web, controller: true}]}}`
	topology = `{prod: {spec: {topology: {version: v1.36.0, workers: {machineDeployments: [{name: other, replicas: 9}, {name: front, replicas: 5}]}}}},
  web: {spec: {template: {spec: {version: v1.36.0}}}, metadata: {labels: {topology.cluster.x-k8s.io/owned: "", topology.cluster.x-k8s.io/deployment-name: front}}}}`
)

func TestBothVersionsGiveTheSameMachine(t *testing.T) {
	const conditions = `conditions: [{type: Ready, status: "True"}]`
	for version, shape := range map[string]string{
		"v1beta1": `m: {spec: {nodeDrainTimeout: 5m0s, nodeVolumeDetachTimeout: 30s}, status: {conditions: [{type: Ready, status: "False"}], v1beta2: {` + conditions + `}}}`,
		"v1beta2": `m: {spec: {deletion: {nodeDrainTimeoutSeconds: 300, nodeVolumeDetachTimeoutSeconds: 30}}, status: {` + conditions + `}}`,
	} {
		t.Run(version, func(t *testing.T) {
			c := snapshotOf(t, shape)
			m := c.Machines[0]
			if m.MachineRef != (v1.MachineRef{Name: "m", UID: "m", Pool: "web", Node: "node-1", ProviderID: "vm://1"}) || !m.Healthy || m.Outdated || m.Zone != "a" {
				t.Errorf("got %+v", m)
			}
			want := v1.DrainSettings{Timeout: &metav1.Duration{Duration: 5 * time.Minute}, OnTimeout: v1.OnTimeoutProceed, VolumeTimeout: &metav1.Duration{Duration: 30 * time.Second}}
			if !reflect.DeepEqual(m.Drain, want) {
				t.Errorf("got %+v, want %+v", m.Drain, want)
			}
			if c.Access.Secret.Name != "prod-kubeconfig" || c.Access.Secret.Key != "value" {
				t.Errorf("the kubeconfig is %v", c.Access.Secret)
			}
		})
	}
}

func TestPools(t *testing.T) {
	const bounds = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-"
	for name, c := range map[string]struct{ change, want string }{
		"a deployment":      {"", "web 3 [worker]"},
		"a bare set":        {"solo: {kind: MachineSet, spec: {replicas: 2}}", "solo 2 [worker], web 3 [worker]"},
		"another cluster's": {"far: {kind: MachineDeployment, metadata: {labels: {cluster.x-k8s.io/cluster-name: test}}}", "web 3 [worker]"},
		"stacked etcd":      {controlPlane, "cp 3 [etcd control-plane] odd, web 3 [worker]"},
		"external etcd": {"cp: {kind: KubeadmControlPlane, spec: {replicas: 2, kubeadmConfigSpec: {clusterConfiguration: {etcd: {external: {caFile: ca.crt}}}}}}",
			"cp 2 [control-plane], web 3 [worker]"},
		"a topology names and sizes it": {topology, "front 5 [worker]"},
		"a minimum":                     {annotated("web", bounds+"min-size", "2"), "web 3 [worker] min=2"},
		"a minimum that is no number":   {annotated("web", bounds+"min-size", "two"), "web 3 [worker]"},
		"a rollout":                     {newerSet, "web 3 [worker] slack=2"},
	} {
		t.Run(name, func(t *testing.T) {
			var pools []string
			for _, p := range snapshotOf(t, c.change).Pools {
				words := fmt.Sprint(p.Name, " ", p.Desired, " ", p.Roles)
				if p.OddOnly {
					words += " odd"
				}
				if p.Min != nil {
					words += fmt.Sprint(" min=", *p.Min)
				}
				if p.OutdatedSlack != nil {
					words += fmt.Sprint(" slack=", *p.OutdatedSlack)
				}
				pools = append(pools, words)
			}
			if got := strings.Join(pools, ", "); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAnyFailingConditionMakesAMachineUnhealthy(t *testing.T) {
	for _, kind := range []string{"EtcdMemberHealthy", "EtcdPodHealthy", "APIServerPodHealthy"} {
		for status, want := range map[string]bool{"True": true, "False": false, "Unknown": false} {
			c := snapshotOf(t, fmt.Sprintf(`m: {status: {conditions: [{type: Ready, status: "True"}, {type: %s, status: %q}]}}`, kind, status))
			if c.Machines[0].Healthy != want {
				t.Errorf("%s=%s: want healthy %t", kind, status, want)
			}
		}
	}
}

func TestOnlyAnothersAnnotationIsThePlatformsDrainSetting(t *testing.T) {
	for value, off := range map[string]bool{"": true, "true": true, "nodeshed": false, "nodeshed-policy": false} {
		m := snapshotOf(t, annotated("m", "machine.cluster.x-k8s.io/exclude-node-draining", value)).Machines[0]
		if got := m.Drain.Enabled != nil && !*m.Drain.Enabled; got != off || m.PolicyAnnotations.NoDrain != (value == "nodeshed-policy") {
			t.Errorf("%q: drain off is %t, by the policy %+v", value, got, m.PolicyAnnotations)
		}
	}
}

func TestObjections(t *testing.T) {
	const paused, shrinking = "cluster.x-k8s.io/paused", " if shrinking"
	inNewSet, inControlPlane := ownedBy("MachineSet", "web-b"), ownedBy("KubeadmControlPlane", "cp")
	for name, c := range map[string]struct {
		changes []string
		want    string
	}{
		"none":                       {nil, ""},
		"no owner":                   {[]string{"m: {metadata: {ownerReferences: []}}"}, "no-pool"},
		"an unknown owner":           {[]string{ownedBy("TalosControlPlane", "talos")}, "unsupported"},
		"a MachinePool":              {[]string{"mp: {kind: MachinePool}", ownedBy("MachinePool", "mp")}, "unsupported"},
		"a control plane in a set":   {[]string{`m: {metadata: {labels: {cluster.x-k8s.io/control-plane: ""}}}`}, "unsupported"},
		"a paused cluster":           {[]string{"prod: {spec: {paused: true}}"}, "paused"},
		"a paused deployment":        {[]string{annotated("web", paused, "")}, "paused"},
		"a paused set":               {[]string{annotated("web-a", paused, "false")}, "paused"},
		"a paused machine":           {[]string{annotated("m", paused, "true")}, "paused"},
		"our own pause":              {[]string{annotated("web", paused, "nodeshed")}, ""},
		"a pool being deleted":       {[]string{`web: {metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}}`}, "in-progress"},
		"before 1.9":                 {[]string{"web: {status: {observedGeneration: 1}}"}, "unsupported" + shrinking},
		"v1beta1 from 1.9":           {[]string{`web: {status: {observedGeneration: 1, v1beta2: {conditions: [{type: Paused, status: "False"}]}}}`}, ""},
		"a settled topology":         {[]string{topology}, ""},
		"a pending upgrade":          {[]string{topology, "prod: {spec: {topology: {version: v1.37.0}}}"}, "rollout" + shrinking},
		"a steady control plane":     {[]string{controlPlane, inControlPlane}, ""},
		"a rolling control plane":    {[]string{controlPlane, inControlPlane, `cp: {status: {conditions: [{type: RollingOut, status: "True"}]}}`}, "rollout" + shrinking},
		"an old machine":             {[]string{newerSet}, ""},
		"a broken new machine":       {[]string{newerSet, inNewSet}, "rollout" + shrinking},
		"an available new machine":   {[]string{newerSet, inNewSet, `m: {status: {conditions: [{type: Available, status: "True"}]}}`}, ""},
		"broken after the rollout":   {[]string{newerSet, inNewSet, "web-a: {spec: {replicas: 0}}"}, ""},
		"broken, OnDelete (v1beta1)": {[]string{newerSet, inNewSet, "web: {spec: {strategy: {type: OnDelete}}}"}, ""},
		"broken, OnDelete (v1beta2)": {[]string{newerSet, inNewSet, "web: {spec: {rollout: {strategy: {type: OnDelete}}}}"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			got := ""
			for _, o := range snapshotOf(t, c.changes...).Machines[0].Objections {
				if got += string(o.Guard); o.OnlyShrinking {
					got += shrinking
				}
			}
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestDrainRules(t *testing.T) {
	rule := func(name, drain, rest string) string {
		return fmt.Sprintf("%s: {kind: MachineDrainRule, spec: {drain: {behavior: %s}, %s}}\n", name, drain, rest)
	}
	for name, c := range map[string]struct{ rules, label, want string }{
		"none":                     {"", "", "no rule"},
		"the label skip":           {"", "skip", "skip"},
		"the label wait-completed": {"", "wait-completed", "await"},
		"the label before a rule":  {rule("a", "Skip", ""), "wait-completed", "await"},
		"the first by name":        {rule("b", "Skip", "") + rule("a", "Drain, order: 7", ""), "", "order 7"},
		"by pod and namespace":     {rule("a", "WaitCompleted", "pods: [{selector: {matchLabels: {app: web}}, namespaceSelector: {matchLabels: {team: shop}}}]"), "", "await"},
		"any of its pod selectors": {rule("a", "Skip", "pods: [{selector: {matchLabels: {app: db}}}, {selector: {matchLabels: {app: web}}}]"), "", "skip"},
		"other pods":               {rule("a", "Skip", "pods: [{selector: {matchLabels: {app: db}}}]"), "", "no rule"},
		"other namespaces":         {rule("a", "Skip", "pods: [{namespaceSelector: {matchLabels: {team: ops}}}]"), "", "no rule"},
		"by machine and cluster":   {rule("a", "Skip", "machines: [{selector: {matchLabels: {tier: web}}, clusterSelector: {matchLabels: {env: live}}}]"), "", "skip"},
		"other machines":           {rule("a", "Skip", "machines: [{selector: {matchLabels: {tier: db}}}]"), "", "no rule"},
		"other clusters":           {rule("a", "Skip", "machines: [{clusterSelector: {matchLabels: {env: test}}}]"), "", "no rule"},
		"a rule from elsewhere":    {"a: {kind: MachineDrainRule, metadata: {namespace: other}, spec: {drain: {behavior: Skip}}}", "", "no rule"},
	} {
		t.Run(name, func(t *testing.T) {
			got := "no rule"
			for _, r := range snapshotOf(t, c.rules).Machines[0].DrainRules {
				if !r.Matches(labels.Set{"app": "web", "cluster.x-k8s.io/drain": c.label}, labels.Set{"team": "shop"}) {
					continue
				}
				if got = fmt.Sprint("order ", r.Order); r.Skip {
					got = "skip"
				} else if r.Await {
					got = "await"
				}
				break
			}
			if got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}
