package plain

import (
	"context"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

// Watch implements fleet.Inventory.
func (p *Platform) Watch(ctx context.Context, _ []string, changed func(fleet.Key)) error {
	key, served := p.AwaitServed(ctx)
	if !served {
		return nil
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(p.api.CoreV1().RESTClient(), "nodes", metav1.NamespaceAll, fields.Everything()),
		ObjectType:    &corev1.Node{},
		Transform:     trim,
		Handler: cache.ResourceEventHandlerDetailedFuncs{
			AddFunc: func(_ any, initial bool) {
				if !initial {
					changed(key)
				}
			},
			// A kubelet's heartbeat changes nothing that a machine shows.
			UpdateFunc: func(before, after any) {
				if !reflect.DeepEqual(machineOf(before.(*corev1.Node)), machineOf(after.(*corev1.Node))) {
					changed(key)
				}
			},
			DeleteFunc: func(any) { changed(key) },
		},
	})
	go informer.RunWithContext(ctx)
	if cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		p.cached.Store(&store)
		changed(key)
	}
	<-ctx.Done()
	return nil
}

func trim(obj any) (any, error) {
	if node, ok := obj.(*corev1.Node); ok {
		node.ManagedFields = nil
		node.Status = corev1.NodeStatus{Conditions: node.Status.Conditions, Addresses: node.Status.Addresses,
			NodeInfo: corev1.NodeSystemInfo{KubeletVersion: node.Status.NodeInfo.KubeletVersion}}
	}
	return obj, nil
}
