package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/verdict"
	"github.com/nodeshed/nodeshed/internal/workload"
)

// Fix is the lasting change that a workload's owner can make, where a plan's remedy gets one drain through.
type Fix struct {
	Text  string
	Patch Patch
}

// Patch is a strategic merge patch of an object in the workload's namespace. It is empty where no one patch does it.
type Patch struct {
	Resource, Name, Body string
}

func (p *planner) fix(e *entry, o outlook) Fix {
	switch o.verdict {
	case v1.VerdictNever, v1.VerdictBlocked:
		if o.reason == eviction(e).reason && e.operator.Part == verdict.NoPart {
			return p.budgetFix(e)
		}
	case v1.VerdictGoesDown:
		return p.downtimeFix(e)
	case v1.VerdictUnschedulable:
		if e.room.Tied {
			return Fix{Text: "let it run on more than this node, or accept that it is down while the node is"}
		}
		return Fix{Text: "add a node that it fits, or lower its requests, or relax the constraint"}
	case v1.VerdictLost:
		return p.lossFix(e)
	case v1.VerdictForced:
		return Fix{Text: "change the drain settings of the pool"}
	}
	return Fix{Text: o.remedy.Text}
}

func (p *planner) budgetFix(e *entry) Fix {
	if len(e.Budgets) != 1 {
		return Fix{Text: e.ruling.Fix}
	}
	b := e.Budgets[0]
	patch := Patch{"pdb", b.Name, e.ruling.Patch}
	switch least := b.Spec.MinAvailable; {
	case !verdict.Ready(e.Pod.Pod) && patch.Body != "":
		return Fix{"let the budget give up pods that are not ready", patch}
	case patch.Body != "":
	case e.ruling.Answer != verdict.Never || least == nil || least.Type != intstr.Int || !e.Replaced():
		return Fix{Text: e.ruling.Fix}
	default:
		if fix, ok := p.replicasFix(e, least.IntVal+1); ok {
			return fix
		}
		// maxUnavailable needs a controller whose replicas can be counted.
		if !slices.Contains([]string{"Deployment", "ReplicaSet", "StatefulSet"}, e.owner.Kind) {
			return Fix{Text: e.ruling.Fix}
		}
		patch.Body = verdict.OneAtATime
	}
	return Fix{"let the budget give up one pod at a time", patch}
}

// replicasFix goes to the autoscaler if there is one, which would undo a change of the Deployment.
func (p *planner) replicasFix(e *entry, replicas int32) (Fix, bool) {
	if e.surge == nil || e.surge.Declined != "" {
		return Fix{}, false
	}
	d := e.surge.Deployment
	fix := Fix{fmt.Sprintf("run %d replicas", replicas), Patch{"deployment", d.Name, fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas)}}
	if scalers := p.Workload.AutoscalersOf(d); len(scalers) > 0 {
		fix = Fix{Text: fmt.Sprintf("have its autoscaler run at least %d replicas", replicas)}
		if workload.CustomOwner(scalers[0]) == nil {
			fix.Patch = Patch{"hpa", scalers[0].Name, fmt.Sprintf(`{"spec":{"minReplicas":%d}}`, replicas)}
		}
	}
	return fix, true
}

func (p *planner) downtimeFix(e *entry) Fix {
	if e.room.Tied {
		return Fix{Text: "have a replica that can run on another node"}
	}
	d := p.Workload.DeploymentOf(e.Pod.Pod)
	if d != nil && ptr.Deref(d.Spec.Replicas, 1) > 1 {
		return p.spreadFix(e, d)
	}
	if fix, ok := p.replicasFix(e, 2); ok {
		return fix
	}
	if d != nil && e.surge != nil {
		return Fix{Text: "accept a short outage, since " + cmp.Or(e.surge.Declined, "it has one replica")}
	}
	return Fix{Text: "run another replica on another node, if the application allows that"}
}

// spreadFix has no patch where that would replace a stricter constraint, or where its rollout would take the workload down.
func (p *planner) spreadFix(e *entry, d *appsv1.Deployment) Fix {
	together := count(p.Workload.PodsOf(e.owner), func(pod *corev1.Pod) bool { return verdict.Ready(pod) && pod.Spec.NodeName == e.Spec.NodeName })
	if together < 2 {
		return Fix{Text: "find out why its other replicas are not ready"}
	}
	const spread = "have its replicas on different nodes, or give it a PodDisruptionBudget"
	if len(e.Spec.TopologySpreadConstraints) > 0 || d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return Fix{Text: spread}
	}
	constraint, _ := json.Marshal(corev1.TopologySpreadConstraint{ // it has no field that can fail
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: d.Spec.Selector})
	return Fix{spread + "; the patch rolls its pods",
		Patch{"deployment", d.Name, `{"spec":{"template":{"spec":{"topologySpreadConstraints":[` + string(constraint) + `]}}}}`}}
}

func (p *planner) lossFix(e *entry) Fix {
	switch {
	case !e.Replaced():
		return Fix{Text: "run it under a Deployment, a StatefulSet or a Job"}
	case e.endsJob:
		return Fix{Text: "give the Job a podFailurePolicy that ignores the condition DisruptionTarget, or drain with --wait-for-jobs"}
	}
	return Fix{Text: "keep what matters on a PersistentVolume, or list the volumes that do not matter in the pod's annotation " + verdict.DisposableVolumes}
}
