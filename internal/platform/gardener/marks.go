package gardener

import (
	"context"
	"strconv"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// markOn takes only the priority that autoscalers write for a mark. One of 2 is somebody's preference.
func markOn(m *Machine) *fleet.Mark {
	if priority, err := strconv.Atoi(m.Annotations[priorityAnnotation]); err != nil || priority > 1 {
		return nil
	}
	return &fleet.Mark{What: priorityAnnotation + "=" + m.Annotations[priorityAnnotation], Since: crd.WrittenAt(m, "metadata", "annotations", priorityAnnotation)}
}

// preferred reports whether MCM would delete a machine before one that the template has just made.
func preferred(m *Machine, template *Template) bool {
	priority := func(annotations map[string]string) int {
		n, err := strconv.Atoi(annotations[priorityAnnotation])
		if err != nil {
			n, _ = strconv.Atoi(defaultPriority)
		}
		return n
	}
	return priority(m.Annotations) < priority(template.Metadata.Annotations)
}

// ClearMark implements fleet.MarkCleaner.
func (p *Platform) ClearMark(ctx context.Context, cluster fleet.Key, seen *fleet.Machine) error {
	api, err := p.machines.API(ctx)
	if err != nil {
		return err
	}
	m := &Machine{}
	if found, err := crd.Get(ctx, api, cluster.Namespace, seen.Name, seen.UID, m); !found || !markOn(m).Same(seen.Mark) {
		return err
	}
	return client.IgnoreNotFound(crd.Patch(ctx, api, m, crd.Annotate(m, func(a map[string]string) {
		a[priorityAnnotation] = defaultPriority
		delete(a, markedAnnotation)
	})...))
}

// ClearStray implements fleet.MarkCleaner. A lock is a label here, so even junk in it reads as a removal's UID, and only a void is a stray.
func (p *Platform) ClearStray(ctx context.Context, cluster fleet.Key, stray fleet.Stray) error {
	api, err := p.machines.API(ctx)
	if err != nil {
		return err
	}
	obj := map[string]client.Object{kindDeployment: &MachineDeployment{}, kindSet: &MachineSet{}, kindMachine: &Machine{}}[stray.Object.Kind]
	if found, err := crd.Get(ctx, api, cluster.Namespace, stray.Object.Name, stray.Object.UID, obj); !found {
		return err
	}
	return crd.BumpResourceVersion(ctx, api, obj, false)
}
