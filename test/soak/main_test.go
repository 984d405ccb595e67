// Package soak makes things go wrong around the operator, and has the referee
// judge what comes of it. docs/internals/reliability.md describes its three parts.
package soak

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"github.com/nodeshed/nodeshed/test/rig"
)

var (
	full      = flag.Bool("full", false, "run the whole crash sweep, every platform's campaign and the mutants, and not a sample")
	removals  = flag.Int("removals", 10, "how many accepted removals the campaign runs")
	rotations = flag.Float64("rotations", 0.15, "the share of the campaign's episodes in worker pools that are rotations")
	only      = flag.String("platform", "", "narrow the sweep, the barriers and the campaign to one kind of cluster, such as Karpenter")
	seed      = flag.Uint64("seed", 1, "the campaign's seed; 0 takes one from the clock")

	sandbox *rig.Sandbox
)

// server is the cluster whose API server holds every node and pod.
const server = "main"

func TestMain(m *testing.M) {
	flag.Parse()
	debug.SetGCPercent(400) // the proxies in this process carry all of the operators' traffic
	var err error
	if sandbox, err = rig.Start("clusters: [{name: " + server + "}]"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := 1
	if r := sandbox.Nodeshed("install", "--crds-only"); r.Code != 0 {
		fmt.Fprintln(os.Stderr, r.Output())
	} else {
		code = m.Run()
	}
	sandbox.Stop(code != 0)
	os.Exit(code)
}

func wanted(platform string) bool { return *only == "" || *only == platform }

// karpenter is the one cluster of that kind, since each needs an API server of its own. Its operators differ in their namespaces.
var karpenter = sync.OnceValues(func() (rig.Cluster, error) {
	c, err := sandbox.StartStandalone("Karpenter")
	if err != nil {
		return c, err
	}
	audit.add(c.Server)
	installed := c.Nodeshed("install", "--crds-only")
	return c, rig.Unless(installed.Code == 0, "installing: %s", installed.Output())
})

// newCluster starts one in a namespace of its own, so that it has its operators to itself.
func newCluster(t *testing.T, kind string, fields ...string) rig.Cluster {
	t.Helper()
	if kind == "Karpenter" {
		return rig.Must(karpenter())(t).InNewNamespace(t)
	}
	name := rig.Unique("c")
	c := rig.Cluster{Sandbox: sandbox, Name: name, Namespace: name, Kind: kind, Server: server}
	if kind == "Rancher" {
		fields = append(fields, "renderDelay: 1s", "pools: [{name: "+name+"-base, roles: [etcd, control-plane, worker], replicas: 1}]")
	}
	c.Apply(t, append(fields, "memberLeaveTime: 1s")...)
	return c
}

// controlPlane starts a cluster with a KubeadmControlPlane of three, and returns that.
func controlPlane(t *testing.T) *rig.Pool {
	t.Helper()
	c := newCluster(t, "ClusterAPI", "controlPlane: 3")
	return c.Pool(t, c.Name+"-control-plane")
}

// crew runs subtests side by side, however many they are: they mostly wait.
type crew struct {
	*testing.T
	sync.WaitGroup
}

func (c *crew) start(name string, test func(*testing.T)) { c.Go(func() { c.Run(name, test) }) }

// within reports whether something comes true in time.
func within(limit time.Duration, holds func() bool) bool {
	for deadline, pause := time.Now().Add(limit), 200*time.Millisecond; !holds(); pause = min(2*pause, 2*time.Second) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
