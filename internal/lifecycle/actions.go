package lifecycle

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/drain"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

// Action is one piece of I/O. The controller carries it out, and puts what came of it in the field of Results that has its name.
type Action interface{ action() }

// The actions that only read.
type (
	// Continue does nothing. It follows a status that had to be saved.
	Continue struct{}
	// Lock takes the cluster's lock, and reads the peers again under it.
	Lock struct{}
	// Refresh reads the cluster and the policies past the caches.
	Refresh struct{}
	// Review waits until the cluster's earlier requests are decided, sends the dry runs for these machines,
	// takes the cluster's lock, and reads the peers, the cluster and the policies again.
	Review struct{ Machines []*fleet.Machine }
	// Authorize asks the API server whether the authors of an edit have the permissions that it needs.
	Authorize struct {
		Signers     audit.Signers
		Permissions []policy.Permission
	}
	// InspectDrain judges the pods of the nodes being drained. It is an action because it consults the evictions under way.
	InspectDrain struct {
		Pass    drain.Pass
		Targets map[types.UID]drain.Target
		// Order is that of the targets in the removal.
		Order []types.UID
	}
	// RunChecks reads and evaluates the checks of a pool's policy.
	RunChecks struct {
		Pool   string
		Checks []v1.Check
	}
	// ListPods reads the machines' Nodes and pods past the cache.
	ListPods struct{ Machines []v1.MachineRef }
	// GetNodes reads the Nodes of deleted machines past the cache.
	GetNodes struct{ Machines []v1.MachineRef }
	// Recheck reads past every cache all that the guards need before a deletion: the peers, the cluster,
	// the policies, the machines' Nodes and pods, and the answer to a dry run of the pool's new size.
	Recheck struct {
		Pool     string
		Machines []v1.MachineRef
	}
)

// The actions that write nodeshed's own objects.
type (
	// Revert takes a refused edit out of the spec.
	Revert struct{ Terms v1.Terms }
	// DeletePolicies deletes those that were only for a pool which is gone.
	DeletePolicies struct{ Policies []v1.PoolPolicy }
)

// The actions that write to the workload cluster.
type (
	// Cordon closes nodes.
	Cordon struct{ Nodes []NodeClosure }
	// Evict sends the evictions, and starts the surges, that InspectDrain has found due.
	Evict struct{ Overrides []Override }
	// EndSurges takes the extra replicas off Deployments that no longer need them.
	EndSurges struct{ Deployments []*appsv1.Deployment }
	// Undo makes the writes of an operator that stalled conflict, and then takes our changes off the nodes.
	Undo struct {
		Machines []types.UID
		// Surging are the nodes that may have a surge or an eviction on its way, and Uncordoned those that may have a cordon.
		Surging    []verdict.Node
		Uncordoned []string
		// Leaving are the removal's own nodes that are on their way out of service.
		Leaving sets.Set[string]
		Restore []NodeRestore
	}
	// CleanUp removes what destroyed VMs have left behind.
	CleanUp struct{ Nodes []Leftovers }
	// Restore ends every surge of the removal's, and takes all but the cordon off drained nodes.
	Restore struct{ Nodes []NodeRestore }
)

// The actions that go to the platform.
type (
	// Prepare is fleet.Remover's.
	Prepare struct {
		Pool  string
		Order fleet.Commit
	}
	// Commit is fleet.Remover's.
	Commit struct {
		Pool      string
		Order     fleet.Commit
		Overrides []Override
		// Guests are the other removals whose machines it permits. It fails if one has been edited since.
		Guests []*v1.NodeRemoval
	}
	// Release is fleet.Remover's.
	Release struct {
		Pool  string
		Order fleet.Commit
	}
	// HandBack is fleet.Adopter's. The cluster's lock is held across it, until the next status is saved.
	HandBack struct {
		Machines  []v1.MachineRef
		Overrides []Override
	}
	// BeginMaintenance is fleet.Maintainer's SetMaintenance.
	BeginMaintenance struct{ Machines []DrainedMachine }
	// DeletePool is fleet.PoolDeleter's.
	DeletePool struct{ Pool *fleet.Pool }
)

// DrainedMachine is a machine whose node is left cordoned.
type DrainedMachine struct {
	v1.MachineRef
	Maintenance v1.Maintenance
}

// NodeClosure is a node to cordon.
type NodeClosure struct {
	Machine types.UID
	Node    *corev1.Node
	drain.Closure
}

// NodeRestore is a node to take our changes off.
type NodeRestore struct {
	Node       string
	KeepCordon bool
}

// Leftovers is what a destroyed VM has left in its cluster.
type Leftovers struct {
	Machine types.UID
	Node    string
	// NodeUID is set if the Node is to be deleted.
	NodeUID types.UID
	// ReleaseOrphans deletes its pods and volume attachments.
	ReleaseOrphans bool
}

// Override is some pods that are about to go past their PodDisruptionBudgets. Its Event is recorded first: no Event, no override.
type Override struct {
	// What says which node they are on, and what happens to them.
	What string
	Pods []verdict.Pod
}

func (Continue) action()         {}
func (Lock) action()             {}
func (Refresh) action()          {}
func (Review) action()           {}
func (InspectDrain) action()     {}
func (ListPods) action()         {}
func (GetNodes) action()         {}
func (Recheck) action()          {}
func (Cordon) action()           {}
func (Evict) action()            {}
func (EndSurges) action()        {}
func (Undo) action()             {}
func (CleanUp) action()          {}
func (Restore) action()          {}
func (Prepare) action()          {}
func (Commit) action()           {}
func (Release) action()          {}
func (HandBack) action()         {}
func (DeletePool) action()       {}
func (RunChecks) action()        {}
func (BeginMaintenance) action() {}
func (Authorize) action()        {}
func (Revert) action()           {}
func (DeletePolicies) action()   {}
