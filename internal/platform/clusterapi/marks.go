package clusterapi

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// markOn ignores the annotation's value, as Cluster API does.
func markOn(m *Machine) *fleet.Mark {
	if !metav1.HasAnnotation(m.ObjectMeta, markAnnotation) {
		return nil
	}
	return &fleet.Mark{What: markAnnotation, Since: crd.WrittenAt(m, "metadata", "annotations", markAnnotation)}
}

// ClearMark implements fleet.MarkCleaner.
func (p *Platform) ClearMark(ctx context.Context, cluster fleet.Key, seen *fleet.Machine) error {
	return p.annotateMachine(ctx, cluster, seen.MachineRef, func(m *Machine, a map[string]string) {
		if markOn(m).Same(seen.Mark) {
			delete(a, markAnnotation)
		}
	})
}
