package clusterapi

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// SetPolicyAnnotations implements fleet.Adopter. It writes to the Machine and never to
// a template, which others own and whose change could start a rollout.
func (p *Platform) SetPolicyAnnotations(ctx context.Context, cluster fleet.Key, ref v1.MachineRef, want fleet.PolicyAnnotations) error {
	return p.annotateMachine(ctx, cluster, ref, func(m *Machine, a map[string]string) {
		if a[commitAnnotation] != "" {
			return
		}
		if !want.Hook {
			delete(a, adoptHook)
		} else if m.DeletionTimestamp == nil {
			a[adoptHook] = byPolicy
		}
		if want.NoDrain {
			// With the pods left in place their volumes never detach, so that wait goes too.
			exclude(a, byPolicy)
		} else {
			include(a, byPolicy)
		}
	})
}

// HandBack implements fleet.Adopter.
func (p *Platform) HandBack(ctx context.Context, cluster fleet.Key, ref v1.MachineRef) error {
	return p.annotateMachine(ctx, cluster, ref, func(m *Machine, a map[string]string) {
		if a[adoptHook] != "" && m.DeletionTimestamp != nil {
			delete(a, adoptHook)
			exclude(a, byCommit)
			blockMove(a)
		}
	})
}

func (p *Platform) annotateMachine(ctx context.Context, cluster fleet.Key, ref v1.MachineRef, change func(*Machine, map[string]string)) error {
	core, err := p.core.API(ctx)
	if err != nil {
		return err
	}
	m := &Machine{}
	if found, err := crd.Get(ctx, core, cluster.Namespace, ref.Name, ref.UID, m); !found {
		return err
	}
	return client.IgnoreNotFound(crd.Patch(ctx, core, m, crd.Annotate(m, func(a map[string]string) { change(m, a) })...))
}
