package forecast

import (
	"context"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/nodeshed/nodeshed/test/rig"
)

// watchAll caches whatever is read from an API server, so that the lanes can poll at no cost to it.
func watchAll(t *testing.T, s *rig.Sandbox, server string) cache.Cache {
	c := rig.Must(cache.New(rig.Must(s.Config(server))(t), cache.Options{
		Scheme: s.Management.Scheme(), DefaultTransform: cache.TransformStripManagedFields(), DefaultUnsafeDisableDeepCopy: new(true),
	}))(t)
	go func() { _ = c.Start(t.Context()) }()
	c.WaitForCacheSync(t.Context())
	return c
}

// outages sees every change of every pod, so it misses no moment at which a workload had no ready one.
type outages struct {
	mu    sync.Mutex
	ready map[string]sets.Set[types.UID]
	down  sets.Set[string]
}

func watchOutages(t *testing.T, c cache.Cache) *outages {
	o := &outages{ready: map[string]sets.Set[types.UID]{}, down: sets.New[string]()}
	pods := rig.Must(c.GetInformer(context.Background(), &corev1.Pod{}))(t)
	rig.Must(pods.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { o.see(obj, true) },
		UpdateFunc: func(_, obj any) { o.see(obj, true) },
		DeleteFunc: func(obj any) { o.see(obj, false) },
	}))(t)
	return o
}

func (o *outages) see(obj any, exists bool) {
	if last, missed := obj.(toolscache.DeletedFinalStateUnknown); missed {
		obj = last.Obj
	}
	pod := obj.(*corev1.Pod)
	app := pod.Labels["app"]
	o.mu.Lock()
	defer o.mu.Unlock()
	switch ready := o.ready[app]; {
	case exists && rig.Ready(pod):
		o.ready[app] = ready.Union(sets.New(pod.UID))
	case ready.Has(pod.UID) && ready.Delete(pod.UID).Len() == 0:
		o.down.Insert(app)
	}
}

func (o *outages) forget(app string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.down.Delete(app)
}

// wentDown reports whether the workload has lost its last ready pod since forget.
func (o *outages) wentDown(app string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.down.Has(app)
}
