package verdict

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Denial is admission's refusal of an eviction.
type Denial struct {
	Code    int32
	Message string
}

// DenialOf returns the denial that an error is, or nil. Only the API server's wording tells one from its own errors.
func DenialOf(err error) *Denial {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		s := status.Status()
		if strings.HasPrefix(s.Message, "admission webhook ") || strings.Contains(s.Message, "ValidatingAdmissionPolicy '") {
			return &Denial{s.Code, text.Clip(s.Message, 300)}
		}
	}
	return nil
}

// BrokenWebhook returns the denial that an error amounts to if a webhook that must answer does not, or nil.
func BrokenWebhook(err error) *Denial {
	if !apierrors.IsInternalError(err) || !strings.Contains(err.Error(), "failed calling webhook") {
		return nil
	}
	return &Denial{Message: text.Clip(err.Error(), 300)}
}

// Rehearsals are the answers to dry-run evictions, one for each workload that was asked about. Nil means that admission let it pass.
type Rehearsals map[workload.Owner]*Denial

// Part is what a pod's operator does in a drain.
type Part int

const (
	// NoPart means that there is no sign of an operator that takes part.
	NoPart Part = iota
	// Moves means that the operator moves the pod, or lets it go, after the cordon or an attempt to evict it.
	Moves
	// Refuses means that admission denies the eviction, with no sign that this ends.
	Refuses
	// Cannot means that the operator would move the pod, and is unable to.
	Cannot
)

// Operator is the part that a pod's operator plays, the evidence for it, and what gets past a refusal.
type Operator struct {
	Part Part
	Why  string
	Fix  string
	// Downtime is set if the pod's workload has no other. Only a VM is known to move without stopping.
	Downtime bool
}

// OperatorOf goes by admission's answer if that is known, and otherwise by the pod's webhooks, budget and labels.
// stays reports whether a node goes on taking pods.
func OperatorOf(snapshot *workload.Snapshot, p Pod, ruling Ruling, answers Rehearsals, stays func(*corev1.Node) bool) Operator {
	o := evidence(snapshot, p, ruling, answers, stays)
	o.Downtime = o.Part == Moves && !vm(p) && !slices.ContainsFunc(snapshot.PodsOf(snapshot.OwnerOf(p.Pod)), func(other *corev1.Pod) bool {
		return other.UID != p.UID && workload.Live(other)
	})
	return o
}

func vm(p Pod) bool { return p.Labels["kubevirt.io"] == "virt-launcher" }

func evidence(snapshot *workload.Snapshot, p Pod, ruling Ruling, answers Rehearsals, stays func(*corev1.Node) bool) Operator {
	denial, answered := answers[snapshot.OwnerOf(p.Pod)]
	if denial != nil {
		return denial.operator()
	}
	closed := ruling.Answer == Never && len(p.Budgets) == 1
	if closed {
		if known, ok := byLabels(snapshot, p, stays); ok {
			return known
		}
	}
	if hook := evictionWebhookOf(snapshot, p, closed); hook != "" && (closed || !answered) {
		return Operator{Part: Moves, Why: "webhook " + hook + " hears of each attempt to evict it, and its operator is expected to move it then"}
	}
	if closed {
		if owner := workload.CustomOwner(p.Budgets[0]); owner != nil {
			return Operator{Part: Moves, Why: fmt.Sprintf("budget %s belongs to %s %s, whose operator is expected to open it after the cordon", p.BudgetNames()[0], owner.Kind, owner.Name)}
		}
	}
	return Operator{}
}

// operator tells a webhook that is at work from one that forbids. Those at work answer
// with a code that makes a client try again: KubeVirt with 429, and Strimzi with 500.
func (d *Denial) operator() Operator {
	switch {
	case strings.Contains(d.Message, "not live-migratable"):
		return Operator{Part: Cannot, Why: d.Message, Fix: "stop the VM, or make it migratable"}
	case d.Code == http.StatusTooManyRequests, d.Code == http.StatusInternalServerError:
		return Operator{Part: Moves, Why: d.Message}
	}
	return Operator{Part: Refuses, Why: d.Message, Fix: "ask whoever runs that webhook or policy"}
}

// evictionWebhookOf names a webhook that is there for pods like this one. Most are asked about every pod of the cluster, so being asked proves little.
func evictionWebhookOf(snapshot *workload.Snapshot, p Pod, closed bool) string {
	custom := workload.CustomOwner(p.Pod) != nil
	known := vm(p) || p.Labels["strimzi.io/kind"] == "Kafka"
	for _, w := range snapshot.WebhooksOf(p.Pod) {
		if w.Dedicated && (known || (w.Narrow && custom) || (closed && (w.Narrow || custom))) {
			return w.Name
		}
	}
	return ""
}

// byLabels knows the operators that act on the cordon.
func byLabels(snapshot *workload.Snapshot, p Pod, stays func(*corev1.Node) bool) (Operator, bool) {
	switch {
	case p.Labels["longhorn.io/component"] == "instance-manager":
		return Operator{Part: Moves, Why: "Longhorn deletes its budget once the node's volumes are detached, unless the node holds a volume's last healthy replica"}, true
	case p.Labels["cnpg.io/cluster"] != "":
		return switchover(snapshot, p, "CloudNativePG", "cnpg.io/cluster", stays), true
	case p.Labels["application"] == "spilo" && p.Labels["cluster-name"] != "":
		return switchover(snapshot, p, "the Postgres operator", "cluster-name", stays), true
	}
	return Operator{}, false
}

func switchover(snapshot *workload.Snapshot, p Pod, operator, clusterLabel string, stays func(*corev1.Node) bool) Operator {
	replica := func(pod *corev1.Pod) bool {
		// Connection poolers and the pods of Jobs carry the cluster's label too, and have other owners.
		return pod.UID != p.UID && pod.Labels[clusterLabel] == p.Labels[clusterLabel] && snapshot.OwnerOf(pod) == snapshot.OwnerOf(p.Pod) && workload.Live(pod)
	}
	if slices.ContainsFunc(snapshot.PodsIn(p.Namespace), func(pod *corev1.Pod) bool {
		node := snapshot.Nodes[pod.Spec.NodeName]
		return replica(pod) && Ready(pod) && node != nil && stays(node)
	}) {
		return Operator{Part: Moves, Why: operator + " switches over to a replica after the cordon, which a cancel does not undo"}
	}
	if slices.ContainsFunc(snapshot.PodsIn(p.Namespace), replica) {
		return Operator{Part: Moves, Why: operator + " switches over once a replica is ready on a node that stays; none is yet"}
	}
	return Operator{Part: Cannot, Why: "it is the only instance, so " + operator + " has no replica to switch over to", Fix: "add an instance to its cluster"}
}
