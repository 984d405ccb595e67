package capi

import (
	"context"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Writes of statuses are most of what a busy sandbox spends its time on. These two
// measures make them cheaper and fewer, and change nothing that a controller decides.

// ownStatusWhole has the API server record a status's writer once and not for each field, which was a third of each object.
func ownStatusWhole(crd *apiextensionsv1.CustomResourceDefinition) {
	for _, version := range crd.Spec.Versions {
		fields := version.Schema.OpenAPIV3Schema.Properties
		if status, ok := fields["status"]; ok {
			status.XMapType = new("atomic")
			fields["status"] = status
		}
	}
}

// summaryPause spaces out the writes in which a running Cluster sums up its machines.
const summaryPause = 2 * time.Second

type unhurried struct{ client.Client }

func (c unhurried) Status() client.SubResourceWriter { return unhurriedStatus{c.Client.Status()} }

type unhurriedStatus struct{ client.SubResourceWriter }

func (w unhurriedStatus) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	err := w.SubResourceWriter.Patch(ctx, obj, patch, opts...)
	if c, ok := obj.(*clusterv1.Cluster); ok && err == nil && c.DeletionTimestamp == nil && c.Status.Phase == string(clusterv1.ClusterPhaseProvisioned) &&
		conditions.IsTrue(c, clusterv1.ClusterControlPlaneInitializedCondition) {
		time.Sleep(summaryPause)
	}
	return err
}
