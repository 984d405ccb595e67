package fleetfile

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
)

// maxOperatorName leaves room in a label for what an operator adds to the name.
const maxOperatorName = 40

var countOrPercent = regexp.MustCompile(`^(\d{1,6}%?)?$`)

func (c *checker) workloads(cluster place, workloads []Workload) {
	names, longhorns := sets.New[string](), sets.New[string]()
	for i := range workloads {
		w := &workloads[i]
		at := cluster.item("workloads", i, fmt.Sprintf("%s, workload %q", cluster.label, w.Name))
		c.workload(at, w)
		c.once(at, names, w.Namespace+"/"+w.Name)
		if w.Kind == Longhorn {
			c.once(place{fmt.Sprintf("Longhorn in namespace %q", w.Namespace), at.node}, longhorns, w.Namespace)
		}
	}
}

func (c *checker) workload(at place, w *Workload) {
	w.Namespace = cmp.Or(w.Namespace, "default")
	c.name(at, "name", w.Name)
	c.name(at, "namespace", w.Namespace)
	c.choice(at, "kind", &w.Kind, slices.Concat(builtInKinds, operatorKinds)...)
	c.fieldsFitKind(at, *w)
	if w.HasOperator() && len(w.Name) > maxOperatorName {
		c.fail(at.field("name"), fmt.Sprintf("the name of a %s has at most %d characters", w.Kind, maxOperatorName))
	}
	if slices.Contains([]string{Job, Pod, Strimzi, KubeVirt, CloudNativePG}, w.Kind) {
		w.Replicas = cmp.Or(w.Replicas, 1)
	}
	c.replicas(at, w.Replicas)
	if w.Kind == Pod && w.Replicas > 1 {
		c.fail(at.field("replicas"), "a Pod is one pod; list another workload for each")
	}
	c.budget(at, *w)
	c.optionalChoice(at, "strategy", &w.Strategy, "RollingUpdate", "Recreate")
	c.optionalChoice(at, "loadBalancer", &w.LoadBalancer, "Local", "Cluster")
	c.notNegative(at, "backoffLimit", w.BackoffLimit != nil && *w.BackoffLimit < 0)
	c.notNegative(at, "moveTime", w.MoveTime < 0)
	c.keys(at, "annotations", w.Annotations)
	c.autoscaler(at.field("autoscaler"), w.Autoscaler, w.Replicas)
	c.placement(at, &w.Placement, w.Name)
	c.storage(at, w.Storage)
	c.lifecycle(at, w.Lifecycle)
}

// fieldsFitKind refuses a field that the workload's kind would ignore.
func (c *checker) fieldsFitKind(at place, w Workload) {
	scheduled := slices.Concat(builtInKinds, []string{Strimzi, KubeVirt, CloudNativePG})
	for _, f := range []struct {
		name  string
		given bool
		kinds []string
	}{
		{"replicas", w.Replicas != 0, scheduled},
		{"preferredNode", w.PreferredNode != "", scheduled},
		{"topologySpread", w.TopologySpread != "", scheduled},
		{"podAffinity", w.PodAffinity != nil, scheduled},
		{"podAntiAffinity", w.PodAntiAffinity != nil, scheduled},
		{"minAvailable", w.MinAvailable != "", builtInKinds},
		{"maxUnavailable", w.MaxUnavailable != "", builtInKinds},
		{"strategy", w.Strategy != "", []string{Deployment}},
		{"autoscaler", w.Autoscaler != nil, []string{Deployment, StatefulSet}},
		{"backoffLimit", w.BackoffLimit != nil, []string{Job}},
		{"runTime", w.RunTime != 0, []string{Job, Pod}},
		{"volumes", w.Volumes != 0, []string{StatefulSet, Strimzi, CloudNativePG}},
		{"moveTime", w.MoveTime != 0, operatorKinds},
		{"legacy", w.Legacy, []string{Strimzi, KubeVirt}},
		{"clusterWideWebhook", w.ClusterWideWebhook, []string{Strimzi, KubeVirt}},
		{"notMigratable", w.NotMigratable, []string{KubeVirt}},
	} {
		if f.given && !slices.Contains(f.kinds, w.Kind) {
			c.fail(at.field(f.name), fmt.Sprintf("a %s has no %s; it is for %s", w.Kind, f.name, strings.Join(f.kinds, ", ")))
		}
	}
}

func (c *checker) budget(at place, w Workload) {
	if w.MinAvailable != "" && w.MaxUnavailable != "" {
		c.fail(at.field("maxUnavailable"), "give minAvailable or maxUnavailable, not both")
	}
	if !countOrPercent.MatchString(w.MinAvailable) || !countOrPercent.MatchString(w.MaxUnavailable) {
		c.fail(at.field("minAvailable", "maxUnavailable"), "minAvailable and maxUnavailable take a count or a percentage")
	}
}

func (c *checker) autoscaler(at place, a *Autoscaler, replicas int32) {
	if a == nil {
		return
	}
	c.choice(at, "kind", &a.Kind, HPA, KEDA)
	a.MinReplicas = cmp.Or(a.MinReplicas, &replicas)
	switch least := *a.MinReplicas; {
	case replicas < 1:
		c.fail(at, "an autoscaler needs replicas of 1 or more, since nothing here scales from zero")
	case least < 0 || (least == 0 && a.Kind == HPA):
		c.fail(at.field("minReplicas"), "minReplicas is at least 1, or 0 with KEDA")
	case a.MaxReplicas < max(least, replicas) || a.MaxReplicas > maxReplicas:
		c.fail(at.field("maxReplicas"), fmt.Sprintf("maxReplicas must be between %d and %d", max(least, replicas), maxReplicas))
	}
}

func (c *checker) placement(at place, p *Placement, workload string) {
	c.quantity(at, "cpu", &p.CPU, "100m")
	c.quantity(at, "memory", &p.Memory, "128Mi")
	c.optionalChoice(at, "topologySpread", &p.TopologySpread, Hostname, Zone)
	c.affinityTerm(at.field("podAffinity"), p.PodAffinity, workload)
	c.affinityTerm(at.field("podAntiAffinity"), p.PodAntiAffinity, workload)
	if p.PreferredNode != "" {
		c.name(at, "preferredNode", p.PreferredNode)
	}
	if p.HostPort != 0 && len(validation.IsValidPortNum(int(p.HostPort))) > 0 {
		c.fail(at.field("hostPort"), "hostPort must be between 1 and 65535")
	}
	c.keys(at, "nodeSelector", p.NodeSelector)
	for _, value := range slices.Sorted(maps.Values(p.NodeSelector)) {
		if len(validation.IsValidLabelValue(value)) > 0 {
			c.fail(at.field("nodeSelector"), fmt.Sprintf("nodeSelector: %q cannot be a label's value", value))
		}
	}
}

func (c *checker) affinityTerm(at place, term *AffinityTerm, workload string) {
	if term == nil {
		return
	}
	term.Workload = cmp.Or(term.Workload, workload)
	c.name(at, "workload", term.Workload)
	c.choice(at, "topology", &term.Topology, Hostname, Zone)
}

func (c *checker) storage(at place, s Storage) {
	c.notNegative(at, "volumes", s.Volumes < 0)
	if s.LocalVolumes && s.Volumes == 0 {
		c.fail(at.field("localVolumes"), "localVolumes needs volumes, to say how many")
	}
	if s.HostPath != "" && (!path.IsAbs(s.HostPath) || slices.Contains(strings.Split(s.HostPath, "/"), "..")) {
		c.fail(at.field("hostPath"), fmt.Sprintf("hostPath %q must be an absolute path without .., such as /var/log", s.HostPath))
	}
}

func (c *checker) lifecycle(at place, l Lifecycle) {
	c.notNegative(at, "startTime", l.StartTime < 0)
	c.notNegative(at, "runTime", l.RunTime < 0)
	c.notNegative(at, "stopTime", l.StopTime < 0)
	if l.GracePeriod != nil && (*l.GracePeriod < 0 || *l.GracePeriod%time.Second != 0) {
		c.fail(at.field("gracePeriod"), "gracePeriod is a whole number of seconds, and not negative")
	}
}

// keys checks those of labels or annotations.
func (c *checker) keys(at place, field string, entries map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if len(validation.IsQualifiedName(key)) > 0 {
			c.fail(at.field(field), fmt.Sprintf("%s: %q is not a key such as example.com/name", field, key))
		}
	}
}

// optionalChoice is a choice with no default.
func (c *checker) optionalChoice(at place, field string, value *string, choices ...string) {
	if *value != "" {
		c.choice(at, field, value, choices...)
	}
}
