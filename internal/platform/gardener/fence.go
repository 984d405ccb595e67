package gardener

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// fence is written to a set together with the label that keeps it from creating machines.
type fence struct {
	Removal string    `json:"removal"`
	UID     types.UID `json:"uid"`
	// Labelled is unset if the label was there already, and so is not ours to remove.
	Labelled bool `json:"labelled,omitempty"`
	// Stripped is set if someone took the label off after a machine was deleted. A replacement is then no fault of MCM's.
	Stripped bool `json:"stripped,omitempty"`
	// Size is how many machines the set had.
	Size int32 `json:"size"`
	// Deleted are the machines that the removal has deleted. They are gone by the time of the decrement.
	Deleted []types.UID `json:"deleted,omitempty"`
}

func fenceOn(set *MachineSet) (f fence) {
	_ = json.Unmarshal([]byte(set.Annotations[fenceAnnotation]), &f) // no annotation, no fence
	return f
}

func (f fence) owner() fleet.Owner { return fleet.Owner{Name: f.Removal, UID: f.UID} }

// raise also puts back a label that has been stripped.
func (f *fence) raise(ctx context.Context, api client.Writer, set *MachineSet) error {
	f.Labelled = f.Labelled || !metav1.HasLabel(set.ObjectMeta, fenceLabel)
	note, err := json.Marshal(f)
	if err != nil {
		return err
	}
	return crd.Patch(ctx, api, set, append(
		crd.Annotate(set, func(a map[string]string) { a[fenceAnnotation] = string(note) }),
		crd.Label(set, func(l map[string]string) {
			if f.Labelled {
				l[fenceLabel] = "true"
			}
		})...)...)
}

func (f fence) lift(ctx context.Context, api client.Writer, set *MachineSet) error {
	return client.IgnoreNotFound(crd.Patch(ctx, api, set, append(
		crd.Annotate(set, func(a map[string]string) { delete(a, fenceAnnotation) }),
		crd.Label(set, func(l map[string]string) {
			if f.Labelled {
				delete(l, fenceLabel)
			}
		})...)...))
}

// lockHolder returns the removal that is committing. A label has no room for its name, so that comes from its fence.
func (p *members) lockHolder() fleet.Owner {
	owner := fleet.Owner{UID: types.UID(p.deployment.Labels[lockLabel])}
	for _, set := range p.sets {
		if f := fenceOn(set); f.UID == owner.UID {
			return f.owner()
		}
	}
	return owner
}
