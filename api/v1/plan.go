package v1

// Plan says what a removal would do. `nodeshed plan -o json` prints one.
type Plan struct {
	// The cluster's name.
	Cluster string `json:"cluster"`
	// The cluster's namespace.
	Namespace string `json:"namespace"`
	// The action planned.
	Action Action `json:"action"`
	// The machines that it takes.
	// +listType=atomic
	// +optional
	Machines []PlannedMachine `json:"machines,omitempty"`
	// Their pools.
	// +listType=atomic
	// +optional
	Pools []PlannedPool `json:"pools,omitempty"`
	// The pace of each pool, if it is a rotation. Its action is then Replace.
	// +optional
	Rotation *PlannedRotation `json:"rotation,omitempty"`
	// The etcd membership before and after, if it changes.
	// +optional
	Etcd *PlannedEtcd `json:"etcd,omitempty"`
	// Whether the workload cluster could be read. If not, workloads says nothing.
	// +optional
	PodsChecked bool `json:"podsChecked"`
	// What happens to the pods, by workload and verdict, the gravest first.
	// +listType=atomic
	// +optional
	Workloads []PlannedWorkload `json:"workloads,omitempty"`
	// How many entries were left off workloads to keep a status small.
	// +optional
	MoreWorkloads int32 `json:"moreWorkloads,omitempty"`
	// The workloads that will have no ready replica for a while, as "Kind namespace/name".
	// +listType=atomic
	// +optional
	Downtime []string `json:"downtime,omitempty"`
	// How many entries were left off downtime to keep a status small.
	// +optional
	MoreDowntime int32 `json:"moreDowntime,omitempty"`
	// The persistent volumes that are destroyed with the machines, whether or not a pod uses them.
	// +listType=atomic
	// +optional
	LostVolumes []PlannedVolume `json:"lostVolumes,omitempty"`
	// How many entries were left off lostVolumes to keep a status small.
	// +optional
	MoreLostVolumes int32 `json:"moreLostVolumes,omitempty"`
	// How many pods lose the data in an emptyDir or another volume that lives as long as the pod.
	// +optional
	PodsLosingData int32 `json:"podsLosingData,omitempty"`
	// Whether the drain is expected to block.
	// +optional
	Blocked bool `json:"blocked"`
	// Things to know that refuse nothing, waived guards among them.
	// +listType=atomic
	// +optional
	Warnings []string `json:"warnings,omitempty"`
	// The same as data, in the same order. An older operator, or a record near the size limit, leaves it out.
	// +listType=atomic
	// +optional
	WarningDetails []Warning `json:"warningDetails,omitempty"`
	// The guards that would refuse it, had they not been waived.
	// +listType=atomic
	// +optional
	Waived []Guard `json:"waived,omitempty"`
	// The guards that refuse it.
	// +listType=atomic
	// +optional
	Refusals []Refusal `json:"refusals,omitempty"`
	// What the pools' policies restrict, and whoever asked has no permission for.
	// +listType=atomic
	// +optional
	Forbidden []Restriction `json:"forbidden,omitempty"`
}

// PlannedMachine is one machine in a plan.
type PlannedMachine struct {
	MachineRef `json:",inline"`
	// Its roles.
	// +listType=atomic
	// +optional
	Roles []Role `json:"roles,omitempty"`
	// Pods that have to leave its node.
	// +optional
	Pods int32 `json:"pods"`
	// Whether it has joined the cluster and its Node is gone, so that its pods cannot be seen.
	// +optional
	NodeMissing bool `json:"nodeMissing,omitempty"`
	// In a rotation, the number of its batch.
	// +optional
	Batch int32 `json:"batch,omitempty"`
	// In a rotation, whether it is deleted before its replacement is made.
	// +optional
	DeletedFirst bool `json:"deletedFirst,omitempty"`
	// The drain settings that apply to it, defaults left out.
	// +listType=atomic
	// +optional
	Settings []Setting `json:"settings,omitempty"`
}

// PlannedVolume is a persistent volume that only the machines of a plan can reach.
type PlannedVolume struct {
	// The PersistentVolume's name.
	Name string `json:"name"`
	// Its claim, as namespace/name.
	// +optional
	Claim string `json:"claim,omitempty"`
	// The node that holds it.
	Node string `json:"node"`
}

// Role is a job that a machine does in its cluster.
type Role string

// The roles.
const (
	RoleEtcd         Role = "etcd"
	RoleControlPlane Role = "control-plane"
	RoleWorker       Role = "worker"
)

// Setting is one drain setting and where it came from.
type Setting struct {
	// Its name, as on the command line.
	Name string `json:"name"`
	// Its value.
	Value string `json:"value"`
	// "removal", "policy NAME" or "platform".
	Source string `json:"source"`
}

// PlannedPool is one pool in a plan.
type PlannedPool struct {
	// The pool's name.
	Name string `json:"name"`
	// Its size now.
	Before int32 `json:"before"`
	// Its size after this removal and any others in flight.
	After int32 `json:"after"`
}

// PlannedEtcd is the etcd membership before and after.
type PlannedEtcd struct {
	// Members now.
	Members int32 `json:"members"`
	// Healthy members now.
	Healthy int32 `json:"healthy"`
	// Members after this removal and any others in flight, before any replacement.
	MembersAfter int32 `json:"membersAfter"`
	// Healthy members then.
	HealthyAfter int32 `json:"healthyAfter"`
}

// PlannedWorkload is the pods of one workload that share a verdict.
type PlannedWorkload struct {
	// The workload's namespace.
	Namespace string `json:"namespace"`
	// Its kind; Pod for a pod without a controller.
	Kind string `json:"kind"`
	// Its name.
	Name string `json:"name"`
	// What happens to these pods.
	Verdict Verdict `json:"verdict"`
	// Whether the workload will have no ready replica for a while. It is also set
	// where a graver verdict stands in place of GoesDown.
	// +optional
	Down bool `json:"down,omitempty"`
	// Whether one of these pods, or its local data, does not come back. It is also set
	// where a graver verdict stands in place of Lost.
	// +optional
	Loses bool `json:"loses,omitempty"`
	// How many they are.
	Count int32 `json:"count"`
	// Their names; in a status, only the first few.
	// +listType=atomic
	// +optional
	Pods []string `json:"pods,omitempty"`
	// The budgets that cover them.
	// +listType=atomic
	// +optional
	Budgets []string `json:"budgets,omitempty"`
	// Why.
	// +optional
	Reason string `json:"reason,omitempty"`
	// What gets past a block.
	// +optional
	Remedy string `json:"remedy,omitempty"`
	// The same as data, the safest first. An older operator, or a record near the size limit, leaves it out.
	// +optional
	Remedies Remedies `json:"remedies,omitempty"`
}

// Verdict is what a removal means for a pod.
type Verdict string

// The verdicts.
const (
	// VerdictMoves means that the pod is evicted and its controller starts another.
	VerdictMoves Verdict = "Moves"
	// VerdictStays means that the pod is left on the node.
	VerdictStays Verdict = "Stays"
	// VerdictLost means that the pod, or data of it, does not come back.
	VerdictLost Verdict = "Lost"
	// VerdictWaits means that the pod goes later: when its budget has recovered, or when it completes.
	VerdictWaits Verdict = "Waits"
	// VerdictBlocked means that its budget allows nothing until unhealthy pods recover.
	VerdictBlocked Verdict = "Blocked"
	// VerdictNever means that no amount of waiting lets the pod be evicted.
	VerdictNever Verdict = "Never"
	// VerdictGoesDown means that the pod's workload has no ready replica for a while.
	VerdictGoesDown Verdict = "GoesDown"
	// VerdictUnschedulable means that no node can take the pod's replacement.
	VerdictUnschedulable Verdict = "Unschedulable"
	// VerdictOperatorMoves means that the pod's own operator moves it, or lets it go, once the drain asks.
	VerdictOperatorMoves Verdict = "OperatorMoves"
	// VerdictForced means that the pod is deleted past its budget, or dies with the machine.
	VerdictForced Verdict = "Forced"
	// VerdictUnknown means that the pod is evicted, and the plan cannot tell whether it starts again.
	VerdictUnknown Verdict = "Unknown"
)
