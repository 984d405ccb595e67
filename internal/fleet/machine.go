package fleet

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// Machine is one VM or host.
type Machine struct {
	v1.MachineRef
	Labels    map[string]string
	Created   time.Time
	Roles     []v1.Role
	Phase     string
	Version   string
	Zone      string
	Addresses []string
	Healthy   bool
	Outdated  bool
	Deleting  bool
	// DisruptionReason is set, to a sentence, if the platform has chosen to delete it and nothing can stop that.
	DisruptionReason string
	// Initializing is set from its creation until the platform first counts it as usable, where that is later than its joining.
	Initializing bool
	// Ailment is the platform's own word on why it is not healthy, if it has one.
	Ailment string
	// Moving is set while it passes to another management cluster. Its object is deleted then, and its VM lives on.
	Moving bool
	// DeletingSince and Waiting are when its deletion began, and what the platform is doing about it.
	DeletingSince time.Time
	Waiting       Wait
	// Destroyed is set where it is known that its VM is gone, and only finalizers keep its object.
	Destroyed bool
	// Provisioning is set until its node has joined, and Failure if that has gone wrong.
	Provisioning bool
	Failure      *Failure
	Mark         *Mark
	// Maintenance is set while its node is left drained.
	Maintenance *v1.Maintenance
	// Shield is the annotation, if any, with which its Node keeps the platform from taking it once it is empty.
	Shield string
	// Expires is when the platform deletes it for its age, if ever.
	Expires time.Time
	// Preferred is set if its pool would rather delete it than a new machine, even without a Mark.
	Preferred bool

	// Drain is the platform's own setting for this machine.
	Drain             v1.DrainSettings
	DrainRules        []DrainRule
	PolicyAnnotations PolicyAnnotations
	// Unhook is the command that lets it go past the policy's hook, while it is deleting.
	Unhook string
	// CommittedBy is the removal that has begun to delete it.
	CommittedBy Owner
	// Held is set while that removal keeps it from going.
	Held bool

	// Objections are the platform's reasons not to touch it.
	Objections []Objection
	// Caution is a side effect of deleting it, which makes others a better choice.
	Caution string
	// Warnings are the other side effects of deleting it.
	Warnings []string
}

// Failure is why a machine could not be created.
type Failure struct {
	Code, Message  string
	OutOfResources bool
}

// Reason quotes the provider.
func (f *Failure) Reason() string {
	return strings.TrimSuffix(f.Code+": "+f.Message, ": ")
}

// Mark makes a machine the first to go at its pool's next scale-down. nodeshed never writes one.
type Mark struct {
	// What is the annotation, as people would look for it.
	What string
	// Since is no earlier than its writing. It is zero if that is unknown, as in a cached snapshot.
	Since time.Time
}

// Same reports whether both are there, and from the same write.
func (m *Mark) Same(other *Mark) bool { return m != nil && other != nil && m.Since.Equal(other.Since) }

// Objection is a guard that only the platform can judge.
type Objection struct {
	Guard   v1.Guard
	Message string
	// OnlyShrinking is set if replacing the machine is fine.
	OnlyShrinking bool
	// UnlessMemberManaged is set if it falls away where a layer takes care of etcd's members.
	UnlessMemberManaged bool
	// NotBefore, if set, gives a fault that often passes the time to do so.
	NotBefore time.Time
}

// PolicyAnnotations are what a PoolPolicy has put on a machine.
type PolicyAnnotations struct {
	// Hook holds the machine's deletion until nodeshed has drained it.
	Hook bool
	// NoDrain keeps the platform from draining it.
	NoDrain bool
}

// DrainRule is a platform's rule for some of a machine's pods. The first that matches applies.
type DrainRule struct {
	Name    string
	Matches func(pod, namespace labels.Set) bool
	Skip    bool
	Await   bool
	Order   int32
}

// Joined reports whether the machine has had a Node.
func (m *Machine) Joined() bool { return m.Node != "" && !m.Provisioning }

// Has reports whether the machine has a role.
func (m *Machine) Has(role v1.Role) bool { return slices.Contains(m.Roles, role) }

// IsControlPlaneOrEtcd reports whether any of the roles is etcd or control-plane. Such machines go one at a time.
func IsControlPlaneOrEtcd(roles []v1.Role) bool {
	return slices.Contains(roles, v1.RoleEtcd) || slices.Contains(roles, v1.RoleControlPlane)
}

// DisplayName is the name that people know a machine by: its node's, if it has one.
func DisplayName(m v1.MachineRef) string { return cmp.Or(m.Node, m.Name) }

// IPs picks the IP addresses out of a machine's addresses.
func IPs(addresses []corev1.NodeAddress) (ips []string) {
	for _, a := range addresses {
		if strings.HasSuffix(string(a.Type), "IP") {
			ips = append(ips, a.Address)
		}
	}
	return ips
}
