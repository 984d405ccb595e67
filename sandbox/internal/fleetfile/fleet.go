// Package fleetfile reads the YAML file that describes a sandbox's clusters,
// pools and workloads.
package fleetfile

import (
	"slices"
	"time"
)

// Fleet is the whole file.
type Fleet struct {
	// ServeV1beta1 also serves Cluster API's older version. Every write is then
	// converted by webhook.
	ServeV1beta1 bool      `yaml:"serveV1beta1"`
	Clusters     []Cluster `yaml:"clusters"`
}

// Cluster is one workload cluster.
type Cluster struct {
	Name      string `yaml:"name"`
	Namespace string `yaml:"namespace"`
	Kind      string `yaml:"kind"`
	// ControlPlane is the size of a KubeadmControlPlane. 0 asks for none.
	ControlPlane int32 `yaml:"controlPlane"`
	// RenderDelay and MemberLeaveTime stay as they are in a running cluster when nil.
	RenderDelay     *time.Duration `yaml:"renderDelay"`
	MemberLeaveTime *time.Duration `yaml:"memberLeaveTime"`
	// RancherVersion is empty for a current Rancher, or Rancher211.
	RancherVersion string `yaml:"rancherVersion"`
	// IgnoresFence makes a Gardener cluster's MCM behave as releases before 0.58.
	IgnoresFence bool `yaml:"ignoresFence"`
	// SharesAPIServerWith names an earlier cluster whose API server also holds
	// this one's nodes. It saves three processes for each cluster.
	SharesAPIServerWith string     `yaml:"sharesAPIServerWith"`
	Pools               []Pool     `yaml:"pools"`
	Workloads           []Workload `yaml:"workloads"`
}

// The kinds of cluster.
const (
	ClusterAPI      = "ClusterAPI"
	Topology        = "Topology"
	Rancher         = "Rancher"
	RancherCustom   = "RancherCustom"
	RancherImported = "RancherImported"
	Gardener        = "Gardener"
	Plain           = "Plain"
	Karpenter       = "Karpenter"
)

// Rancher211 is the oldest release that the stand-in can behave as.
const Rancher211 = "2.11"

// OnRancher is true for all three kinds of Rancher cluster.
func (c Cluster) OnRancher() bool {
	return c.Kind == Rancher || c.Kind == RancherCustom || c.Kind == RancherImported
}

// Standalone is true for the kinds of which the management cluster knows nothing.
func (c Cluster) Standalone() bool { return c.Kind == Plain || c.Kind == Karpenter }

// The roles of a Rancher pool.
const (
	Etcd         = "etcd"
	ControlPlane = "control-plane"
	Worker       = "worker"
)

// The kinds of pool.
const (
	MachineDeployment = "MachineDeployment"
	MachineSet        = "MachineSet"
	MachinePool       = "MachinePool"
)

// Pool is a group of like machines. Applying it again with another VM starts a rollout.
type Pool struct {
	Name              string        `yaml:"name"`
	Kind              string        `yaml:"kind"`
	Replicas          int32         `yaml:"replicas"`
	Strategy          string        `yaml:"strategy"`
	Roles             []string      `yaml:"roles"`
	DrainBeforeDelete bool          `yaml:"drainBeforeDelete"`
	DrainTimeout      time.Duration `yaml:"drainTimeout"`
	MinSize           *int32        `yaml:"minSize"`
	MaxSize           *int32        `yaml:"maxSize"`
	// Dynamic and NodeBudget are for Karpenter: a NodePool without a size, and the nodes of its disruption budget.
	Dynamic    bool   `yaml:"dynamic"`
	NodeBudget string `yaml:"nodeBudget"`
	VM         VM     `yaml:",inline"`
}

// Has reports whether the pool has a role.
func (p Pool) Has(role string) bool { return slices.Contains(p.Roles, role) }

// VM is what the cloud needs to know to make a pool's machines.
type VM struct {
	Image        string        `yaml:"image"`
	CPU          string        `yaml:"cpu"`
	Memory       string        `yaml:"memory"`
	Zones        []string      `yaml:"zones"`
	BootTime     time.Duration `yaml:"bootTime"`
	ShutdownTime time.Duration `yaml:"shutdownTime"`
	// NeverJoins makes VMs that boot and never register a Node.
	NeverJoins bool `yaml:"neverJoins"`
	// OutOfStock makes the creation of every VM fail.
	OutOfStock bool `yaml:"outOfStock"`
	// NodeName fixes the Node's name, taking it over from any VM that has it.
	NodeName string `yaml:"nodeName"`
}

// Joins reports whether such VMs become Nodes.
func (v VM) Joins() bool { return !v.NeverJoins && !v.OutOfStock }
