package clusterapi

// Cluster API's labels and annotations.
const (
	clusterNameLabel      = "cluster.x-k8s.io/cluster-name"
	controlPlaneLabel     = "cluster.x-k8s.io/control-plane"
	podDrainLabel         = "cluster.x-k8s.io/drain"
	topologyOwnedLabel    = "topology.cluster.x-k8s.io/owned"
	topologyPoolNameLabel = "topology.cluster.x-k8s.io/deployment-name"

	markAnnotation     = "cluster.x-k8s.io/delete-machine"
	pausedAnnotation   = "cluster.x-k8s.io/paused"
	revisionAnnotation = "machinedeployment.clusters.x-k8s.io/revision"
	minSizeAnnotation  = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"
	maxSizeAnnotation  = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size"
	excludeDrain       = "machine.cluster.x-k8s.io/exclude-node-draining"
	excludeVolumeWait  = "machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach"

	// clusterctl marks each object that it has copied before it deletes it, and waits while any blocks the move.
	movedAnnotation     = "clusterctl.cluster.x-k8s.io/delete-for-move"
	blockMoveAnnotation = "clusterctl.cluster.x-k8s.io/block-move"

	preDrainHooks     = "pre-drain.delete.hook.machine.cluster.x-k8s.io/"
	preTerminateHooks = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/"
	controlPlaneHook  = preTerminateHooks + "kcp-cleanup"

	machineFinalizer = "machine.cluster.x-k8s.io"
)

// What nodeshed writes. docs/reference/stored-keys.md lists these as a stored format.
const (
	// lockAnnotation, on a pool, names the one removal that may commit in it.
	lockAnnotation = "nodeshed.io/turn"
	// commitAnnotation, on a Machine, names the removal that deletes it.
	commitAnnotation = "nodeshed.io/commit"
	holdHook         = preTerminateHooks + "nodeshed"
	adoptHook        = preDrainHooks + "nodeshed"
	holdFinalizer    = "nodeshed.io/hold"
	markerPrefix     = "nodeshed.io/lowered."

	// Cluster API ignores the values of its pause and exclude annotations, so
	// these values tell ours from anyone else's.
	byCommit = "nodeshed"
	byPolicy = "nodeshed-policy"
)

var excludeAnnotations = []string{excludeDrain, excludeVolumeWait}

// exclude adds the exclude annotations that are missing.
func exclude(annotations map[string]string, by string) {
	for _, key := range excludeAnnotations {
		if _, ok := annotations[key]; !ok {
			annotations[key] = by
		}
	}
}

// blockMove keeps clusterctl from copying an object in the middle of a commit. A deleting machine's copy would be a living one.
func blockMove(annotations map[string]string) {
	if _, ok := annotations[blockMoveAnnotation]; !ok {
		annotations[blockMoveAnnotation] = byCommit
	}
}

// include takes back what exclude added.
func include(annotations map[string]string, by string) {
	for _, key := range excludeAnnotations {
		if annotations[key] == by {
			delete(annotations, key)
		}
	}
}

// foreign reports whether an annotation is there, and is not ours.
func foreign(annotations map[string]string, key string) bool {
	value, ok := annotations[key]
	return ok && value != byCommit && value != byPolicy
}
