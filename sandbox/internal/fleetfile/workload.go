package fleetfile

import (
	"slices"
	"time"
)

// The kinds of workload. The last four are run by stand-ins for operators.
const (
	Deployment    = "Deployment"
	StatefulSet   = "StatefulSet"
	DaemonSet     = "DaemonSet"
	Job           = "Job"
	Pod           = "Pod"
	Strimzi       = "Strimzi"
	KubeVirt      = "KubeVirt"
	CloudNativePG = "CloudNativePG"
	Longhorn      = "Longhorn"
)

var (
	builtInKinds  = []string{Deployment, StatefulSet, DaemonSet, Job, Pod}
	operatorKinds = []string{Strimzi, KubeVirt, CloudNativePG, Longhorn}
)

// The topologies over which pods spread, gather or keep apart.
const (
	Hostname = "hostname"
	Zone     = "zone"
)

// The kinds of autoscaler.
const (
	HPA  = "HPA"
	KEDA = "KEDA"
)

// Workload is a set of pods, with a disruption budget if either bound is given.
type Workload struct {
	Name           string      `yaml:"name"`
	Namespace      string      `yaml:"namespace"`
	Kind           string      `yaml:"kind"`
	Replicas       int32       `yaml:"replicas"`
	MinAvailable   string      `yaml:"minAvailable"`
	MaxUnavailable string      `yaml:"maxUnavailable"`
	Strategy       string      `yaml:"strategy"`
	BackoffLimit   *int32      `yaml:"backoffLimit"`
	Autoscaler     *Autoscaler `yaml:"autoscaler"`
	// LoadBalancer is the externalTrafficPolicy of a Service of that type. Empty asks for no Service.
	LoadBalancer string            `yaml:"loadBalancer"`
	Annotations  map[string]string `yaml:"annotations"`

	Placement `yaml:",inline"`
	Storage   `yaml:",inline"`
	Lifecycle `yaml:",inline"`
	StandIn   `yaml:",inline"`
}

// HasOperator reports whether a stand-in for an operator runs the workload's pods.
func (w Workload) HasOperator() bool { return slices.Contains(operatorKinds, w.Kind) }

// Autoscaler bounds a workload's replicas.
type Autoscaler struct {
	Kind        string `yaml:"kind"`
	MinReplicas *int32 `yaml:"minReplicas"`
	MaxReplicas int32  `yaml:"maxReplicas"`
}

// Placement is what the scheduler reads.
type Placement struct {
	Pool            string            `yaml:"pool"`
	NodeSelector    map[string]string `yaml:"nodeSelector"`
	PreferredNode   string            `yaml:"preferredNode"`
	CPU             string            `yaml:"cpu"`
	Memory          string            `yaml:"memory"`
	HostPort        int32             `yaml:"hostPort"`
	TopologySpread  string            `yaml:"topologySpread"`
	PodAffinity     *AffinityTerm     `yaml:"podAffinity"`
	PodAntiAffinity *AffinityTerm     `yaml:"podAntiAffinity"`
}

// AffinityTerm names the pods to be near to, or away from.
type AffinityTerm struct {
	Workload string `yaml:"workload"`
	Topology string `yaml:"topology"`
}

// Storage is each pod's volumes.
type Storage struct {
	Volumes int `yaml:"volumes"`
	// LocalVolumes ties each of Volumes to the node on which its pod first runs.
	LocalVolumes   bool   `yaml:"localVolumes"`
	EmptyDir       bool   `yaml:"emptyDir"`
	MemoryEmptyDir bool   `yaml:"memoryEmptyDir"`
	HostPath       string `yaml:"hostPath"`
}

// Lifecycle is how long each pod takes.
type Lifecycle struct {
	StartTime time.Duration `yaml:"startTime"`
	// RunTime is how long a pod runs before it succeeds. 0 is for ever.
	RunTime     time.Duration  `yaml:"runTime"`
	StopTime    time.Duration  `yaml:"stopTime"`
	GracePeriod *time.Duration `yaml:"gracePeriod"`
}

// StandIn says how a stand-in for an operator behaves.
type StandIn struct {
	// MoveTime is how long the operator takes to roll a broker, migrate a VM, switch a primary over or rebuild a replica.
	MoveTime time.Duration `yaml:"moveTime"`
	// Legacy is Drain Cleaner's legacy mode, or KubeVirt up to 1.5.
	Legacy             bool `yaml:"legacy"`
	NotMigratable      bool `yaml:"notMigratable"`
	ClusterWideWebhook bool `yaml:"clusterWideWebhook"`
}
