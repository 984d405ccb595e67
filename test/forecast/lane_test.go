package forecast

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// site is what the lanes share.
type site struct {
	cluster             rig.Cluster
	api                 client.Client
	objects, management cache.Cache
	outages             *outages
}

// lane runs one case after another, in a pool and a namespace of its own.
type lane struct {
	*site
	*rig.Apps
	size int
	// nodes are the pool's at the start of the case.
	nodes []string
	// written are the objects whose last write the cache may not have yet.
	written []client.Object
}

func (s *site) newLane(t *testing.T, size int) *lane {
	pool := s.cluster.NewPool(t, size, fmt.Sprintf(`cpu: %dm, memory: %dMi, zones: [%s, %s, %s]`, nodeMilliCPU, nodeMiB, zones[0], zones[1], zones[2]))
	return &lane{site: s, Apps: pool.Apps(), size: size}
}

func listed[L client.ObjectList](l *lane, list L, opts ...client.ListOption) L {
	l.T.Helper()
	rig.Check(l.T, l.objects.List(l.T.Context(), list, opts...))
	return list
}

func cached[O client.Object](l *lane, name string, obj O) O {
	l.T.Helper()
	rig.Check(l.T, l.objects.Get(l.T.Context(), client.ObjectKey{Namespace: l.NS, Name: name}, obj))
	return obj
}

func (l *lane) poolNodes() []corev1.Node {
	nodes := listed(l, &corev1.NodeList{}, client.MatchingLabels{rig.PoolLabel: l.Name}).Items
	slices.SortFunc(nodes, func(a, b corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

func (l *lane) create(obj client.Object) {
	l.T.Helper()
	rig.Check(l.T, l.api.Create(l.T.Context(), obj))
	l.written = append(l.written, obj)
}

func (l *lane) patch(obj client.Object, format string, args ...any) {
	l.T.Helper()
	rig.Check(l.T, l.api.Patch(l.T.Context(), obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
	l.written = append(l.written, obj)
}

// await is rig.Eventually without its growing pause, for conditions that read only the cache.
func (l *lane) await(what string, try func() error) {
	l.T.Helper()
	for deadline := time.Now().Add(rig.Patience); ; time.Sleep(200 * time.Millisecond) {
		if err := try(); err == nil {
			return
		} else if time.Now().After(deadline) {
			l.T.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

func (l *lane) awaitCache() {
	l.T.Helper()
	for _, obj := range l.written {
		l.await("the cache to have "+obj.GetName(), func() error {
			seen := obj.DeepCopyObject().(client.Object)
			if err := l.objects.Get(l.T.Context(), client.ObjectKeyFromObject(obj), seen); err != nil {
				return err
			}
			order, err := resourceversion.CompareResourceVersion(seen.GetResourceVersion(), obj.GetResourceVersion())
			return cmp.Or(err, rig.Unless(order >= 0, "it lags"))
		})
	}
	l.written = nil
}

// removal reads one from the cache. It is empty if there is none.
func (l *lane) removal(name string) *v1.NodeRemoval {
	r := &v1.NodeRemoval{}
	rig.Check(l.T, client.IgnoreNotFound(l.management.Get(l.T.Context(), client.ObjectKey{Namespace: l.Namespace, Name: name}, r)))
	return r
}
