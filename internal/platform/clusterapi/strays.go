package clusterapi

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/platform/crd"
)

// strayLock reports whether a pool has our lock or our pause, and no removal to go with it.
func strayLock(o metav1.Object) bool {
	turn, taken := o.GetAnnotations()[lockAnnotation]
	return fleet.ParseOwner(turn).UID == "" && (taken || o.GetAnnotations()[pausedAnnotation] == byCommit)
}

// dropLock takes off all that takeLock writes.
func dropLock(annotations map[string]string) {
	delete(annotations, lockAnnotation)
	for _, key := range []string{pausedAnnotation, blockMoveAnnotation} {
		if annotations[key] == byCommit {
			delete(annotations, key)
		}
	}
}

// ClearStray implements fleet.MarkCleaner.
func (p *Platform) ClearStray(ctx context.Context, cluster fleet.Key, stray fleet.Stray) error {
	group, obj := p.core, ownSize(stray.Object.Kind, &PoolObject{}).Object
	switch stray.Object.Kind {
	case kindControlPlane:
		group = p.controlPlanes
	case kindMachine:
		obj = &Machine{}
	}
	api, err := group.API(ctx)
	if err != nil {
		return err
	}
	switch found, err := crd.Get(ctx, api, cluster.Namespace, stray.Object.Name, stray.Object.UID, obj); {
	case !found:
		return err
	case stray.Key != lockAnnotation:
		return crd.BumpResourceVersion(ctx, api, obj, false)
	case strayLock(obj):
		return client.IgnoreNotFound(crd.Patch(ctx, api, obj, crd.Annotate(obj, dropLock)...))
	}
	return nil
}
