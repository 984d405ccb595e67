package gardener

// The labels and annotations of Gardener's machine-controller-manager (MCM).
const (
	nodeLabel    = "node"
	fenceLabel   = "node.machine.sapcloud.io/scale-up-disabled"
	forceLabel   = "force-deletion"
	versionLabel = "worker.gardener.cloud/kubernetes-version"

	revisionAnnotation = "deployment.kubernetes.io/revision"
	priorityAnnotation = "machinepriority.machine.sapcloud.io"
	markedAnnotation   = "machine.sapcloud.io/marked-for-deletion-time"
	triggerAnnotation  = "node.machine.sapcloud.io/trigger-deletion-by-mcm"
	optOutAnnotation   = "cluster-autoscaler.kubernetes.io/scale-down-disabled-by-mcm"

	defaultPriority = "3"
)

// What nodeshed writes. docs/reference/stored-keys.md lists these as a stored format. On a
// deployment they are labels, because MCM copies its annotations to its sets for good.
const (
	// lockLabel has the UID of the one removal that may commit in the pool.
	lockLabel = "nodeshed.io/turn"
	// pausedLabel says that spec.paused is that removal's.
	pausedLabel = "nodeshed.io/paused"
	// loweredLabel is that removal's decrement, and is written with it.
	loweredLabel = "nodeshed.io/lowered"
	// ignoredLabel outlives its removal: it keeps later ones from running into an MCM that ignores the fence.
	ignoredLabel = "nodeshed.io/fence-ignored"

	// fenceAnnotation, on a set, holds a fence.
	fenceAnnotation = "nodeshed.io/fence"

	// commitAnnotation, on a Machine, names the removal that deletes it.
	commitAnnotation = "nodeshed.io/commit"
	// forcedAnnotation says that the Machine's forceLabel is that removal's.
	forcedAnnotation = "nodeshed.io/forced"
	holdFinalizer    = "nodeshed.io/hold"

	// kubeconfigLabel is for users to put on a Secret.
	kubeconfigLabel = "nodeshed.io/workload-kubeconfig=true"
)
