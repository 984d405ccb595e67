package v1

// Warning is something to know about a plan that refuses nothing.
type Warning struct {
	// What it is about: Waived, BudgetOverridden, Incomplete, Node, Pod, Traffic,
	// Volume, Redundancy, Etcd, CountOwner, Platform, Check, Pace or Truncated.
	Kind WarningKind `json:"kind"`
	// What to know, without the remedies.
	Message string `json:"message"`
	// The guard, for the kind Waived.
	// +optional
	Guard Guard `json:"guard,omitempty"`
	// For the kind Waived, a hash of what the waiver covers. Unlike the message,
	// it stays the same while unrelated nodes come and go.
	// +optional
	Fingerprint string `json:"fingerprint,omitempty"`
	// What would avoid it, where a drain setting does.
	// +optional
	Remedies Remedies `json:"remedies,omitempty"`
}

// WarningKind says what a warning is about.
type WarningKind string

// The kinds of warning.
const (
	// WarningWaived is the objection of a guard that spec.allow waives.
	WarningWaived WarningKind = "Waived"
	// WarningBudgetOverridden means that the drain settings override a PodDisruptionBudget.
	WarningBudgetOverridden WarningKind = "BudgetOverridden"
	// WarningIncomplete means that a read or a dry run behind the plan failed.
	WarningIncomplete WarningKind = "Incomplete"
	// WarningNode means that a target's Node is missing or unreachable.
	WarningNode WarningKind = "Node"
	// WarningPod is about a pod that does not simply move.
	WarningPod WarningKind = "Pod"
	// WarningTraffic means that a Service loses its outside traffic.
	WarningTraffic WarningKind = "Traffic"
	// WarningVolume means that no remaining node can reach a volume.
	WarningVolume WarningKind = "Volume"
	// WarningRedundancy means that a pool loses a zone, or its spare node.
	WarningRedundancy WarningKind = "Redundancy"
	// WarningEtcd is about the health or the number of etcd members.
	WarningEtcd WarningKind = "Etcd"
	// WarningCountOwner means that another tool may restore the pool's size.
	WarningCountOwner WarningKind = "CountOwner"
	// WarningPlatform is a side effect or a limit of the platform.
	WarningPlatform WarningKind = "Platform"
	// WarningCheck names the checks that a pool has, or suggests one.
	WarningCheck WarningKind = "Check"
	// WarningPace says why machines start later, or go in another way, than the request asks.
	WarningPace WarningKind = "Pace"
	// WarningTruncated counts the warnings that were left off to keep a status small.
	WarningTruncated WarningKind = "Truncated"
)

// AddWarning appends a warning to WarningDetails, and its whole sentence to Warnings.
func (p *Plan) AddWarning(sentence string, w Warning) {
	p.Warnings = append(p.Warnings, sentence)
	p.WarningDetails = append(p.WarningDetails, w)
}

// AllWarnings returns WarningDetails. A plan that has only the sentences gets those, without a kind.
func (p *Plan) AllWarnings() []Warning {
	if len(p.WarningDetails) > 0 {
		return p.WarningDetails
	}
	var all []Warning
	for _, sentence := range p.Warnings {
		all = append(all, Warning{Message: sentence})
	}
	return all
}
