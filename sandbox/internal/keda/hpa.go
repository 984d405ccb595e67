package keda

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

const (
	nameLabel                = "scaledobject.keda.sh/name"
	excludedLabelsAnnotation = "scaledobject.keda.sh/hpa-excluded-labels"
	defaultMaxReplicas       = 100
)

// desiredHPA returns the HPA that KEDA keeps for a ScaledObject.
func desiredHPA(so *ScaledObject) *autoscalingv2.HorizontalPodAutoscaler {
	name, target := "keda-hpa-"+so.Name, so.Spec.ScaleTargetRef
	target.APIVersion, target.Kind = cmp.Or(target.APIVersion, "apps/v1"), cmp.Or(target.Kind, "Deployment")
	return &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: so.Namespace, Name: name, Labels: hpaLabels(so, name), Annotations: so.Annotations,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(so, scaledObjectKind)},
		},
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: target,
			MinReplicas:    new(max(1, ptr.Deref(so.Spec.MinReplicaCount, 0))),
			MaxReplicas:    ptr.Deref(so.Spec.MaxReplicaCount, defaultMaxReplicas),
			Metrics: []autoscalingv2.MetricSpec{{Type: autoscalingv2.ExternalMetricSourceType, External: &autoscalingv2.ExternalMetricSource{
				Metric: autoscalingv2.MetricIdentifier{Name: "s0-sandbox", Selector: &metav1.LabelSelector{MatchLabels: map[string]string{nameLabel: so.Name}}},
				Target: autoscalingv2.MetricTarget{Type: autoscalingv2.AverageValueMetricType, AverageValue: new(resource.MustParse("1"))},
			}}},
		},
	}
}

// hpaLabels lets the ScaledObject's labels win, so managed-by is no proof that KEDA owns an HPA.
func hpaLabels(so *ScaledObject, hpaName string) map[string]string {
	labels := map[string]string{
		"app.kubernetes.io/name":       strings.TrimRight(hpaName[:min(len(hpaName), validation.LabelValueMaxLength)], "-."),
		"app.kubernetes.io/version":    "stand-in",
		"app.kubernetes.io/part-of":    so.Name,
		"app.kubernetes.io/managed-by": "keda-operator",
	}
	excluded := strings.Split(so.Annotations[excludedLabelsAnnotation], ",")
	inherited := maps.Clone(so.Labels)
	maps.DeleteFunc(inherited, func(key, _ string) bool { return slices.Contains(excluded, key) })
	maps.Copy(labels, inherited)
	return labels
}
