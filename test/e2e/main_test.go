// Package e2e runs the built binaries against real API servers and controllers.
// The scenarios share two sandboxes, and each has pools and namespaces of its own.
package e2e

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/nodeshed/nodeshed/test/rig"
)

const fleet = `
clusters:
- name: main
  pools: [{name: twin, replicas: 2}]
- name: other
  namespace: elsewhere
  pools: [{name: twin, replicas: 1}]
- {name: drains, sharesAPIServerWith: main, pools: [{name: drains-base, replicas: 1}]}
- {name: topo, kind: Topology, sharesAPIServerWith: main, pools: [{name: topo-base, replicas: 1}]}
- {name: topo-b, kind: Topology, sharesAPIServerWith: main, pools: [{name: topo-b-base, replicas: 1}]}
- {name: topo-c, kind: Topology, sharesAPIServerWith: main, pools: [{name: topo-c-base, replicas: 1}]}
- {name: topo-d, kind: Topology, sharesAPIServerWith: main, pools: [{name: topo-d-base, replicas: 1}]}
- name: ranch
  kind: Rancher
  sharesAPIServerWith: main
  renderDelay: 1s
  pools: [{name: ranch-base, roles: [etcd, control-plane, worker], replicas: 1}]
- {name: garden, kind: Gardener, sharesAPIServerWith: main, pools: [{name: garden-base, replicas: 1}]}
`

// Serving v1beta1 sends every write through conversion, so only the scenarios that need it pay for that.
const olderFleet = `{serveV1beta1: true, clusters: [{name: beta, pools: [{name: beta-base, replicas: 1}]}]}`

var (
	sandbox, older *rig.Sandbox
	// proxy is in front of the operator of the namespaces default and garden, and oldAPI in front of that of the older sandbox.
	proxy, oldAPI *rig.Proxy

	plain, drains, beta, ranch, garden rig.Cluster

	// uninstalled are the results of commands run before nodeshed was installed.
	uninstalled = map[string]rig.Result{}
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // the proxies in this process carry all of the operators' traffic
	var starting errgroup.Group
	starting.Go(func() (err error) { sandbox, err = rig.Start(fleet); return err })
	starting.Go(func() (err error) { older, err = rig.Start(olderFleet); return err })
	if err := starting.Wait(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := 1
	operators, err := setUp()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		code = m.Run()
	}
	if karpenterOperator != nil {
		operators = append(operators, karpenterOperator)
	}
	for _, o := range operators {
		o.Kill()
	}
	if err == nil {
		if err := checkPermissions(code == 0); err != nil {
			fmt.Println("FAIL:", err)
			code = 1
		}
	}
	if rig.Chromium() == "" {
		fmt.Println("Skipped the dashboard's browser tests: there is no Chromium. Install it, or give its path in NODESHED_CHROMIUM.")
	}
	sandbox.Stop(code != 0)
	older.Stop(code != 0)
	os.Exit(code)
}

func setUp() (operators []*rig.Operator, err error) {
	for _, command := range []string{"plan twin-2", "remove twin-2 --yes", "get machines", "get removals", "status twin-2", "operator"} {
		uninstalled[command] = sandbox.Nodeshed(strings.Fields(command)...)
	}
	for s, protect := range map[*rig.Sandbox]bool{sandbox: true, older: false} {
		if r := s.Nodeshed("install", "--crds-only", fmt.Sprint("--protect-control-plane=", protect)); r.Code != 0 {
			return nil, fmt.Errorf("installing: %s", r.Output())
		}
	}
	if proxy, err = sandbox.NewProxy(); err != nil {
		return nil, err
	}
	if oldAPI, err = older.NewProxy(); err != nil {
		return nil, err
	}
	// Cluster API up to 1.10 serves only v1beta1.
	oldAPI.Inject(func(r rig.Request) bool {
		hidden := strings.Contains(r.Path, "cluster.x-k8s.io/v1beta2")
		if hidden {
			r.Fail(apierrors.NewNotFound(schema.GroupResource{}, ""))
		}
		return hidden
	})
	// Older API servers cannot stream a list through a watch, so there a cache starts with a plain one.
	older.OperatorEnv = []string{"KUBE_FEATURE_WatchListClient=false"}

	plain, drains = shared("main", "ClusterAPI"), shared("drains", "ClusterAPI")
	ranch = shared("ranch", "Rancher")
	garden = shoot("garden")
	beta = rig.Cluster{Sandbox: older, Name: "beta", Namespace: "default", Server: "beta", Via: oldAPI.Kubeconfig}
	for c, namespaces := range map[rig.Cluster]string{plain: "default,garden", beta: "default"} {
		o, err := c.StartOperator(proxyOf(c).Kubeconfig, "-n", namespaces, "--leader-elect=false")
		if err != nil {
			return operators, err
		}
		operators = append(operators, o)
	}
	return operators, nil
}

// shared is a cluster that the default namespace's operator serves, with its nodes on the first API server.
func shared(name, kind string) rig.Cluster {
	return rig.Cluster{Sandbox: sandbox, Name: name, Namespace: "default", Kind: kind, Server: "main"}
}

var topologyTurn atomic.Int32

// nextTopology takes the topologies in turn. Each change makes the topology controller go
// through all of a Cluster's pools, so one with every scenario's pools would take minutes over it.
func nextTopology() rig.Cluster {
	names := []string{"topo", "topo-b", "topo-c", "topo-d"}
	return shared(names[int(topologyTurn.Add(1))%len(names)], "Topology")
}

// shoot is a Gardener cluster, which is a namespace. Each costs two processes, and only garden has an operator.
func shoot(name string) rig.Cluster {
	c := shared(name, "Gardener")
	c.Namespace = name
	return c
}

// isolated is a new cluster in a namespace that no operator serves yet.
func isolated() rig.Cluster {
	c := shared(rig.Unique("c"), "ClusterAPI")
	c.Namespace = c.Name
	return c
}

// operate runs an operator for a cluster's namespace until the test ends.
func operate(t *testing.T, c rig.Cluster, kubeconfig string, flags ...string) *rig.Operator {
	t.Helper()
	o := rig.Must(sandbox.StartOperator(kubeconfig, append(flags, "-n", c.Namespace, "--leader-elect=false")...))(t)
	t.Cleanup(o.Kill)
	o.AwaitLog(t, "Starting workers")
	return o
}

// proxyOf returns the proxy in front of a shared cluster's operator.
func proxyOf(c rig.Cluster) *rig.Proxy {
	if c.Sandbox == older {
		return oldAPI
	} else if c.Karpenter() {
		return karpenterProxy
	}
	return proxy
}

// commonSpare takes the pods of every drain scenario, since machines are what a run's time goes on.
var commonSpare = rig.Machine{Node: "drains-base-1"}

// blocked returns a pool whose first node has a pod that its budget, "web", never
// lets go. Outside the cluster drains, the pool has a second machine for the pod.
func blocked(t *testing.T, c rig.Cluster, opts ...rig.Option) *rig.Apps {
	t.Helper()
	size := 2
	if c == drains {
		size = 1
	}
	p := c.NewPool(t, size)
	a := p.Apps(p.M[0])
	a.Deployment("web", 1, opts...)
	a.Budget("web", "web", "min 1")
	a.Open(append(slices.Clone(p.M), commonSpare)[1])
	return a
}
