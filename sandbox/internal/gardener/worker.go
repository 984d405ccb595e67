package gardener

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/fleetfile"
)

var workerKind = schema.GroupVersionKind{Group: "extensions.gardener.cloud", Version: "v1alpha1", Kind: "Worker"}

// Worker is a stand-in for the object in which Gardener reports its pools' bounds. Nothing enforces them.
type Worker struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Type   string `json:"type"`
		Region string `json:"region"`
	} `json:"spec"`
	Status struct {
		MachineDeployments []Bounds `json:"machineDeployments,omitempty"`
	} `json:"status,omitzero"`
}

// Bounds are the sizes that one MachineDeployment may have.
type Bounds struct {
	Name    string `json:"name"`
	Minimum int32  `json:"minimum"`
	Maximum int32  `json:"maximum"`
}

// DeepCopyObject implements runtime.Object.
func (in *Worker) DeepCopyObject() runtime.Object {
	out := *in
	in.DeepCopyInto(&out.ObjectMeta)
	out.Status.MachineDeployments = slices.Clone(in.Status.MachineDeployments)
	return &out
}

// publishBounds merges the listed pools' bounds into the cluster's Worker, which it makes when one first has any.
func publishBounds(ctx context.Context, api client.Client, c fleetfile.Cluster) error {
	worker := &Worker{ObjectMeta: meta(c, c.Name)}
	err := api.Get(ctx, client.ObjectKeyFromObject(worker), worker)
	if apierrors.IsNotFound(err) {
		if !slices.ContainsFunc(c.Pools, func(p fleetfile.Pool) bool { return p.MinSize != nil }) {
			return nil
		}
		worker.Spec.Type, worker.Spec.Region = provider, region
		err = api.Create(ctx, worker)
	}
	if err != nil {
		return err
	}
	before := worker.DeepCopyObject().(*Worker)
	listed := &worker.Status.MachineDeployments
	for _, p := range c.Pools {
		*listed = slices.DeleteFunc(*listed, func(b Bounds) bool { return b.Name == p.Name })
		if p.MinSize != nil {
			*listed = append(*listed, Bounds{Name: p.Name, Minimum: *p.MinSize, Maximum: *p.MaxSize})
		}
	}
	return api.Status().Patch(ctx, worker, client.MergeFrom(before))
}
