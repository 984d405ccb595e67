package forecast

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// traits says of everything that the clusters are meant to use whether this drain did.
// A workload's traits count only if it had a pod on a target.
func (tr *trial) traits() map[string]bool {
	has := map[string]bool{
		"drain": tr.Action == "drain", "remove": tr.Action == "remove", "replace under maxParallel": tr.Action == "replace",
		"one target": len(tr.Targets) == 1, "two targets": len(tr.Targets) == 2,
		"--surge": tr.Surge, "--disable-eviction": tr.DisableEviction,
		"a cordoned node":               slices.ContainsFunc(tr.Nodes, func(n node) bool { return n.Cordoned }),
		"a tainted node":                slices.ContainsFunc(tr.Nodes, func(n node) bool { return n.Tainted }),
		"a DaemonSet":                   slices.ContainsFunc(tr.Workloads, func(w *workload) bool { return w.Kind == daemonSet }),
		"a pod that was Pending before": tr.before.anyPending(),
	}
	for _, f := range tr.fates {
		for trait, is := range tr.traitsOf(f.workload) {
			has[trait] = has[trait] || is && f.onTargets > 0
		}
	}
	return has
}

func (tr *trial) traitsOf(w *workload) map[string]bool {
	pods, revisions := tr.before.podsOf(w), sets.New[string]()
	for _, pod := range pods {
		revisions.Insert(pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	}
	spreads := func(matches func(spread) bool) bool { return slices.ContainsFunc(w.Spread, matches) }
	byRevision := func(t *term) bool { return t != nil && t.MatchLabelKeys && len(revisions) > 1 }
	refusedFor := func(reason string) bool {
		return slices.ContainsFunc(tr.after.podsOf(w), func(pod *corev1.Pod) bool { return strings.Contains(whyUnschedulable(pod), reason) })
	}
	return map[string]bool{
		"a Deployment": w.Kind == deployment, "a StatefulSet": w.Kind == statefulSet, "an OrderedReady StatefulSet": w.OrderedReady,
		"a Job": w.Kind == job, "a Job without retries": w.NoRetries, "a bare pod": w.Kind == barePod,
		"an HPA under --surge": w.HPA, "a crash loop": w.CrashLoops, "an emptyDir": w.EmptyDir,
		"a budget": w.Budget != "", "a shared budget": w.Shared, "two budgets": w.Shared && w.Budget != "",
		"a closed budget": len(pods) > 0 && slices.ContainsFunc(tr.before.budgets, func(b policyv1.PodDisruptionBudget) bool {
			return covers(&b, pods[0]) && b.Status.DisruptionsAllowed == 0
		}),
		"spread by hostname":             spreads(func(c spread) bool { return c.By == byHost }),
		"spread by zone":                 spreads(func(c spread) bool { return c.By == byZone }),
		"spread with maxSkew 2":          spreads(func(c spread) bool { return c.MaxSkew > 1 }),
		"spread with minDomains":         spreads(func(c spread) bool { return c.MinDomains > 0 }),
		"spread with nodeTaintsPolicy":   spreads(func(c spread) bool { return c.NodeTaintsPolicy != "" }),
		"spread with nodeAffinityPolicy": spreads(func(c spread) bool { return c.NodeAffinityPolicy != "" && w.AvoidsZone != "" }),
		"spread with matchLabelKeys":     spreads(func(c spread) bool { return c.MatchLabelKeys && len(revisions) > 1 }),
		"pod affinity":                   w.Affinity != nil, "pod affinity with matchLabelKeys": byRevision(w.Affinity),
		"pod anti-affinity": w.AntiAffinity != nil, "pod anti-affinity with matchLabelKeys": byRevision(w.AntiAffinity),
		"node affinity": w.AvoidsZone != "", "a host port": w.HostPort != 0,
		"a zonal volume": w.Volume == zonal, "a local volume": w.Volume == local,
		"a volume limit": tr.VolumeLimit > 0 && w.Claims > 0 && w.Volume != local,

		// A constraint that never turns a pod away tests nothing.
		"Pending for room":          refusedFor("Insufficient"),
		"Pending for spread":        refusedFor("topology spread"),
		"Pending for affinity":      refusedFor("pod affinity rules"),
		"Pending for anti-affinity": refusedFor("anti-affinity rules"),
		"Pending for a host port":   refusedFor("free ports"),
		"Pending for volume limits": refusedFor("max volume count"),
		"Pending for a volume":      refusedFor("PersistentVolume's node affinity"),
	}
}
