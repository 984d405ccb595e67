package fleetfile

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func parseOne(cluster, pool string) (*Fleet, error) {
	return Parse(fmt.Appendf(nil, "clusters: [{name: a, pools: [{name: p, %s}], %s}]", pool, cluster))
}

func TestRancherFieldsAreRead(t *testing.T) {
	f, err := parseOne("kind: rancher, renderDelay: 10s, memberLeaveTime: 0s",
		"roles: [ETCD, control-plane], drainBeforeDelete: true, drainTimeout: 1m, minSize: 1, maxSize: 5}, {name: q")
	if err != nil {
		t.Fatal(err)
	}
	c := f.Clusters[0]
	if c.Kind != Rancher || *c.RenderDelay != 10*time.Second || *c.MemberLeaveTime != 0 {
		t.Errorf("cluster = %+v", c)
	}
	if p := c.Pools[0]; !slices.Equal(p.Roles, []string{Etcd, ControlPlane}) || !p.DrainBeforeDelete ||
		p.DrainTimeout != time.Minute || *p.MinSize != 1 || *p.MaxSize != 5 {
		t.Errorf("pool = %+v", p)
	}
	if roles := c.Pools[1].Roles; !slices.Equal(roles, []string{Worker}) {
		t.Errorf("default roles = %v", roles)
	}
}

func TestFieldsMustFitThePlatform(t *testing.T) {
	for _, tc := range []struct{ cluster, pool, want string }{
		{"controlPlane: 3, memberLeaveTime: 2s", "kind: MachinePool", ""},
		{"kind: Topology, controlPlane: 1", "strategy: OnDelete", ""},
		{"kind: RancherCustom", "roles: [etcd, worker]", ""},
		{"kind: RancherImported", "replicas: 2", ""},
		{"", "minSize: 0, maxSize: 3", ""},
		{"kind: Gardener, ignoresFence: true", "minSize: 0, maxSize: 3, outOfStock: true", ""},
		{"kind: RancherCustom", "outOfStock: true", ""},
		{"kind: Kops", "", `kind "Kops" is none of`},
		{"kind: Gardener, namespace: default", "", "a namespace is a cluster"},
		{"kind: Gardener, controlPlane: 1", "", "Gardener hosts the control plane"},
		{"kind: Gardener", "kind: MachineSet", "needs a cluster of kind ClusterAPI"},
		{"kind: Gardener", "strategy: OnDelete", "no strategy OnDelete"},
		{"kind: Gardener", "roles: [worker]", "only the pools of a Rancher cluster"},
		{"kind: Gardener", "nodeName: n", "nodeName does not work on Gardener"},
		{"kind: Gardener", "maxSize: 3", "both minSize and maxSize"},
		{"ignoresFence: true", "", "ignoresFence is for"},
		{"kind: RancherImported", "outOfStock: true", "an imported cluster has none"},
		{"namespace: A", "", `namespace "A" must be`},
		{"controlPlane: 2", "", "must be 1, 3"},
		{"controlPlane: -1", "", "must be 1, 3"},
		{"controlPlane: 11", "", "must be 1, 3"},
		{"kind: Rancher, controlPlane: 3", "", "give a pool the role"},
		{"renderDelay: 1s", "", "renderDelay is for"},
		{"kind: Rancher, renderDelay: -1s", "", "may not be negative"},
		{"memberLeaveTime: -1s", "", "may not be negative"},
		{"kind: Topology", "kind: MachineSet", "needs a cluster of kind ClusterAPI"},
		{"kind: Rancher", "strategy: OnDelete", "no strategy OnDelete"},
		{"", "kind: MachinePool, strategy: OnDelete", "no strategy OnDelete"},
		{"", "roles: [worker]", "only the pools of a Rancher cluster"},
		{"kind: Rancher", "roles: [master]", `role "master" is none of`},
		{"kind: Rancher", "roles: [etcd, etcd]", "role etcd: listed twice"},
		{"kind: RancherCustom", "drainBeforeDelete: true", "need a cluster of kind Rancher"},
		{"kind: Rancher", "drainTimeout: -1s", "may not be negative"},
		{"kind: Topology", "minSize: 1, maxSize: 2", "ClusterAPI, Rancher or Gardener"},
		{"kind: Rancher", "minSize: 1", "both minSize and maxSize"},
		{"kind: Rancher", "minSize: 3, maxSize: 2", "between 0 and maxSize"},
		{"kind: Rancher", "roles: [etcd], minSize: 0, maxSize: 3", "at least 1"},
		{"kind: Rancher", "}, {name: p", `pool "p": listed twice`},
	} {
		_, err := parseOne(tc.cluster, tc.pool)
		if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
			t.Errorf("{%s} with pool {%s}: error = %v, want %q", tc.cluster, tc.pool, err, tc.want)
		}
	}
}

func TestAGardenerClusterIsItsNamespace(t *testing.T) {
	for cluster, want := range map[string]string{
		"kind: gardener":               "a",
		"kind: Gardener, namespace: a": "a",
		"kind: Rancher":                "default",
	} {
		if f, err := parseOne(cluster, ""); err != nil || f.Clusters[0].Namespace != want {
			t.Errorf("{%s}: got %+v, %v, want namespace %q", cluster, f, err, want)
		}
	}
}

func TestPoolNamesRepeatOnlyWhereObjectsAreNamedAfterTheCluster(t *testing.T) {
	for kind, allowed := range map[string]bool{ClusterAPI: false, Topology: true, Rancher: true, Gardener: true} {
		_, err := Parse(fmt.Appendf(nil, "clusters: [{name: a, kind: %[1]s, pools: [{name: p}]}, {name: b, kind: %[1]s, pools: [{name: p}]}]", kind))
		if (err == nil) != allowed {
			t.Errorf("%s: error = %v", kind, err)
		}
	}
}

func TestTheDemoFleetIsValid(t *testing.T) {
	data, err := os.ReadFile("../../demo.yaml")
	if err == nil {
		_, err = Parse(data)
	}
	if err != nil {
		t.Fatal(err)
	}
}
