package v1

// Guard names a reason to refuse a removal.
type Guard string

// Guards that spec.allow can waive.
const (
	GuardLastWorker        Guard = "last-worker"
	GuardSingleEtcd        Guard = "single-etcd"
	GuardPoolMinimum       Guard = "pool-minimum"
	GuardScaleDownDisabled Guard = "scale-down-disabled"
	GuardCapacity          Guard = "capacity"
	GuardCountOwner        Guard = "count-owner"
	GuardUndrained         Guard = "undrained"
	GuardBystander         Guard = "bystander"
	GuardDowntime          Guard = "downtime"
	GuardLocalData         Guard = "local-data"
	GuardChecks            Guard = "checks"
	GuardNodeBudget        Guard = "node-budget"
)

// Guards that nothing waives.
const (
	GuardLastEtcd         Guard = "last-etcd"
	GuardLastControlPlane Guard = "last-control-plane"
	GuardQuorum           Guard = "quorum"
	GuardNoPool           Guard = "no-pool"
	GuardPaused           Guard = "paused"
	GuardRollout          Guard = "rollout"
	GuardUnsupported      Guard = "unsupported"
	GuardInProgress       Guard = "in-progress"
	GuardNodeConflict     Guard = "node-conflict"
	GuardInitNode         Guard = "init-node"
	GuardPoolMaximum      Guard = "pool-maximum"
	GuardUnknownTarget    Guard = "unknown-target"
	GuardUnreachable      Guard = "unreachable"
	GuardExpired          Guard = "expired"
	GuardResize           Guard = "resize"
	GuardInvalid          Guard = "invalid"
	GuardRestricted       Guard = "restricted"
)

// WaivableGuards lists what spec.allow takes.
func WaivableGuards() []Guard {
	return []Guard{GuardLastWorker, GuardSingleEtcd, GuardPoolMinimum, GuardScaleDownDisabled, GuardCapacity, GuardCountOwner, GuardUndrained, GuardBystander,
		GuardDowntime, GuardLocalData, GuardChecks, GuardNodeBudget}
}

// Protection turns a warning of the plan into a refusal.
//
// +kubebuilder:validation:Enum=Downtime;LocalData
type Protection string

// The protections. Each turns on the guard of the same name.
const (
	ProtectDowntime  Protection = "Downtime"
	ProtectLocalData Protection = "LocalData"
)

// Guard returns the guard that the protection turns on.
func (p Protection) Guard() Guard {
	if p == ProtectLocalData {
		return GuardLocalData
	}
	return GuardDowntime
}

// Refusal is one guard's objection.
type Refusal struct {
	// The guard's name.
	Guard Guard `json:"guard"`
	// What is wrong, and what to do instead.
	Message string `json:"message"`
	// What is wrong, without the remedies. It is set only together with them.
	// +optional
	Problem string `json:"problem,omitempty"`
	// What to do instead, as data, where a drain setting gets past the guard.
	// +optional
	Remedies Remedies `json:"remedies,omitempty"`
	// Whether naming the guard in spec.allow gets past it.
	// +optional
	Waivable bool `json:"waivable,omitempty"`
}
