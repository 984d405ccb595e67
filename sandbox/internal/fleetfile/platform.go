package fleetfile

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/sets"
)

const maxControlPlane = 9

// platform checks the cluster fields that only some kinds of cluster have.
func (c *checker) platform(at place, cl *Cluster) {
	c.choice(at, "kind", &cl.Kind, ClusterAPI, Topology, Rancher, RancherCustom, RancherImported, Gardener, Plain, Karpenter)
	switch n := cl.ControlPlane; {
	case n == 0:
	case cl.OnRancher():
		c.fail(at.field("controlPlane"), "controlPlane is for the kinds ClusterAPI and Topology; on Rancher, give a pool the role control-plane")
	case cl.Kind == Gardener:
		c.fail(at.field("controlPlane"), "controlPlane is for the kinds ClusterAPI and Topology; Gardener hosts the control plane")
	case cl.Standalone():
		c.fail(at.field("controlPlane"), "controlPlane is for the kinds ClusterAPI and Topology")
	case n < 0 || n > maxControlPlane || n%2 == 0:
		c.fail(at.field("controlPlane"), "controlPlane must be 1, 3, 5, 7 or 9, since each machine holds an etcd member")
	}
	if cl.Standalone() && cl.SharesAPIServerWith != "" {
		c.fail(at.field("sharesAPIServerWith"), "a cluster of the kind "+cl.Kind+" is its API server, so it shares none")
	}
	if cl.IgnoresFence && cl.Kind != Gardener {
		c.fail(at.field("ignoresFence"), "ignoresFence is for the kind Gardener")
	}
	if cl.RancherVersion != "" && (cl.Kind != Rancher || cl.RancherVersion != Rancher211) {
		c.fail(at.field("rancherVersion"), "rancherVersion takes only 2.11, and is for the kind Rancher")
	}
	if cl.RenderDelay != nil && cl.Kind != Rancher {
		c.fail(at.field("renderDelay"), "renderDelay is for the kind Rancher")
	}
	c.notNegative(at, "renderDelay", cl.RenderDelay != nil && *cl.RenderDelay < 0)
	c.notNegative(at, "memberLeaveTime", cl.MemberLeaveTime != nil && *cl.MemberLeaveTime < 0)
}

func (c *checker) namespace(at place, cl *Cluster) {
	if cl.Kind != Gardener {
		cl.Namespace = cmp.Or(cl.Namespace, "default")
		c.name(at, "namespace", cl.Namespace)
	} else if cl.Namespace = cmp.Or(cl.Namespace, cl.Name); cl.Namespace != cl.Name {
		c.fail(at.field("namespace"), "on Gardener a namespace is a cluster; leave namespace out, or give the cluster's name")
	}
}

// poolOnPlatform refuses what the pool's platform would ignore or reject.
func (c *checker) poolOnPlatform(at place, cl Cluster, p *Pool) {
	if p.Kind != MachineDeployment && cl.Kind != ClusterAPI {
		c.fail(at.field("kind"), "a pool of kind "+p.Kind+" needs a cluster of kind ClusterAPI")
	}
	if p.Strategy == "OnDelete" && (cl.OnRancher() || cl.Kind == Gardener || p.Kind == MachinePool) {
		c.fail(at.field("strategy"), "Rancher pools, Gardener pools and MachinePools have no strategy OnDelete")
	} else if p.Strategy == "OnDelete" && cl.Standalone() {
		c.fail(at.field("strategy"), "the pools of a "+cl.Kind+" cluster have no strategy")
	}
	if (p.DrainBeforeDelete || p.DrainTimeout != 0) && cl.Kind != Rancher {
		c.fail(at.field("drainBeforeDelete", "drainTimeout"), "drainBeforeDelete and drainTimeout need a cluster of kind Rancher")
	}
	c.notNegative(at, "drainTimeout", p.DrainTimeout < 0)
	if p.VM.NodeName != "" && cl.Kind == Gardener {
		c.fail(at.field("nodeName"), "nodeName does not work on Gardener, which destroys a new VM whose Node already exists")
	}
	if p.VM.OutOfStock && cl.Kind == RancherImported {
		c.fail(at.field("outOfStock"), "outOfStock needs Machines to report it, and an imported cluster has none")
	}
	if (p.Dynamic || p.NodeBudget != "") && cl.Kind != Karpenter {
		c.fail(at.field("dynamic", "nodeBudget"), "dynamic and nodeBudget need a cluster of kind Karpenter")
	}
	if p.Dynamic && p.Replicas != 0 {
		c.fail(at.field("replicas"), "a dynamic pool has no replicas")
	}
	c.roles(at, cl, p)
	c.bounds(at, cl, *p)
}

func (c *checker) roles(at place, cl Cluster, p *Pool) {
	if !cl.OnRancher() {
		if len(p.Roles) > 0 {
			c.fail(at.field("roles"), "only the pools of a Rancher cluster have roles")
		}
		return
	}
	if len(p.Roles) == 0 {
		p.Roles = []string{Worker}
	}
	seen := sets.New[string]()
	for i := range p.Roles {
		at := at.item("roles", i, at.label)
		c.choice(at, "role", &p.Roles[i], Worker, Etcd, ControlPlane)
		c.once(place{at.label + ", role " + p.Roles[i], at.node}, seen, p.Roles[i])
	}
}

func (c *checker) bounds(at place, cl Cluster, p Pool) {
	switch {
	case p.MinSize == nil && p.MaxSize == nil:
	case cl.Kind != ClusterAPI && cl.Kind != Rancher && cl.Kind != Gardener:
		// A topology refuses the autoscaler's bounds beside a count of its own.
		c.fail(at.field("minSize", "maxSize"), "minSize and maxSize need a cluster of kind ClusterAPI, Rancher or Gardener")
	case p.MinSize == nil || p.MaxSize == nil:
		c.fail(at.field("minSize", "maxSize"), "give both minSize and maxSize, or neither")
	case *p.MinSize < 0 || *p.MinSize > *p.MaxSize:
		c.fail(at.field("minSize", "maxSize"), "minSize must be between 0 and maxSize")
	case *p.MinSize == 0 && (p.Has(Etcd) || p.Has(ControlPlane)):
		c.fail(at.field("minSize", "maxSize"), "minSize must be at least 1 in an etcd or control-plane pool")
	}
}
