package clusterapi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

// Providers word their reasons freely, and are "not ready" while all goes well too.
var (
	outOfResources = regexp.MustCompile(`(?i)insufficient|quota|exhausted|out ?of ?(stock|capacity|resources)`)
	failed         = regexp.MustCompile(`(?i)fail|error|invalid`)
)

func failureOf(m *Machine) *fleet.Failure {
	f := cmp.Or(m.Status.Failure, m.Status.Deprecated.V1Beta1)
	// InternalError is Cluster API's own, for a provider's object that it could not read.
	if c := m.Status.condition("InfrastructureReady"); f.FailureReason == "" && c.Status == metav1.ConditionFalse && c.Reason != "InternalError" &&
		(failed.MatchString(c.Reason) || outOfResources.MatchString(c.Reason)) {
		f = Failure{c.Reason, c.Message}
	}
	if f.FailureReason == "" {
		return nil
	}
	return &fleet.Failure{Code: f.FailureReason, Message: f.FailureMessage, OutOfResources: outOfResources.MatchString(f.FailureReason + " " + f.FailureMessage)}
}

// capacityPrefix starts the annotations with which users describe a pool's nodes to an autoscaler.
const capacityPrefix = "capacity.cluster-autoscaler.kubernetes.io/"

// machineTemplate is what Cluster API's contract has every provider's template report.
type machineTemplate struct {
	Status struct {
		Capacity corev1.ResourceList `json:"capacity"`
		NodeInfo struct {
			Architecture    string `json:"architecture"`
			OperatingSystem string `json:"operatingSystem"`
		} `json:"nodeInfo"`
	} `json:"status"`
}

// ReadShape implements fleet.NodeTemplater. The pool's annotations override what its provider reports.
func (p *Platform) ReadShape(ctx context.Context, key fleet.Key, pool *fleet.Pool) (fleet.Shape, error) {
	l, err := p.readPool(ctx, key, pool.Object)
	if err != nil || l.own == nil {
		return pool.Shape, err
	}
	o := l.object()
	ref := o.Spec.Template.Spec.InfrastructureRef
	kind := schema.GroupKind{Group: cmp.Or(ref.APIGroup, schema.FromAPIVersionAndKind(ref.APIVersion, "").Group), Kind: ref.Kind}
	raw, err := p.server.GetForeign(ctx, kind, key.Namespace, ref.Name)
	var template machineTemplate
	if err == nil {
		err = json.Unmarshal(raw, &template)
	}
	if err != nil && o.Annotations[capacityPrefix+"cpu"] == "" {
		return pool.Shape, fmt.Errorf("reading %s %s: %w", ref.Kind, ref.Name, err)
	}
	return shapeOf(o, &template, pool.Shape)
}

func shapeOf(o *PoolObject, template *machineTemplate, layer fleet.Shape) (fleet.Shape, error) {
	shape := fleet.Shape{Capacity: corev1.ResourceList{}, Labels: map[string]string{}}
	maps.Copy(shape.Capacity, template.Status.Capacity)
	for key, value := range o.Spec.Template.Metadata.Labels {
		if reachesNode(key) {
			shape.Labels[key] = value
		}
	}
	for key, value := range map[string]string{
		corev1.LabelArchStable: template.Status.NodeInfo.Architecture, corev1.LabelOSStable: template.Status.NodeInfo.OperatingSystem,
		corev1.LabelTopologyZone: o.Spec.Template.Spec.FailureDomain,
	} {
		if value != "" {
			shape.Labels[key] = value
		}
	}
	maps.Copy(shape.Labels, layer.Labels)
	shape.Taints = append(append(shape.Taints, o.Spec.Template.Spec.Taints...), layer.Taints...)

	for suffix, name := range map[string]corev1.ResourceName{
		"cpu": corev1.ResourceCPU, "memory": corev1.ResourceMemory, "ephemeral-disk": corev1.ResourceEphemeralStorage, "maxPods": corev1.ResourcePods,
		"gpu-count": corev1.ResourceName(cmp.Or(o.Annotations[capacityPrefix+"gpu-type"], "nvidia.com/gpu")),
	} {
		if given := strings.TrimSpace(o.Annotations[capacityPrefix+suffix]); given != "" {
			amount, err := resource.ParseQuantity(given)
			if err != nil {
				return shape, fmt.Errorf("annotation %s%s of %s is %q, which is no quantity", capacityPrefix, suffix, o.Name, given)
			}
			shape.Capacity[name] = amount
		}
	}
	for _, pair := range commaList(o.Annotations[capacityPrefix+"labels"]) {
		key, value, _ := strings.Cut(pair, "=")
		shape.Labels[key] = value
	}
	for _, taint := range commaList(o.Annotations[capacityPrefix+"taints"]) {
		pair, effect, _ := strings.Cut(taint, ":")
		if !slices.Contains([]string{"NoSchedule", "PreferNoSchedule", "NoExecute"}, effect) {
			return shape, fmt.Errorf("annotation %staints of %s has %q; write key=value:Effect", capacityPrefix, o.Name, taint)
		}
		key, value, _ := strings.Cut(pair, "=")
		shape.Taints = append(shape.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}
	return shape, nil
}

func commaList(s string) []string { return strings.Fields(strings.ReplaceAll(s, ",", " ")) }

// reachesNode reports whether Cluster API copies a Machine's label to its Node.
func reachesNode(label string) bool {
	domain, _, _ := strings.Cut("."+label, "/")
	return domain == ".node-role.kubernetes.io" || strings.HasSuffix(domain, ".node-restriction.kubernetes.io") || strings.HasSuffix(domain, ".node.cluster.x-k8s.io")
}
