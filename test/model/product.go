package model

import (
	"cmp"
	"context"
	"net/http"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/controller/removal"
	rotationcontroller "github.com/nodeshed/nodeshed/internal/controller/rotation"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/management"
	"github.com/nodeshed/nodeshed/internal/shard"
	removalstore "github.com/nodeshed/nodeshed/internal/store"
)

// This file has all that the model knows of the operator's insides.

func init() {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	// One of these sleeps by a clock that all of synctest's bubbles would share.
	utilruntime.ErrorHandlers = nil
}

// otherShard is the label of a cluster whose rotations the model's operator leaves to another.
const otherShard = "other-shard"

// launch wires a reconciler as internal/operator does, with real caches. No request leaves the two transports.
func launch(life context.Context, toManagement, toWorkload http.RoundTripper, q queue, rotates bool) (reconcile.Reconciler, error) {
	conn, err := management.Connect(&rest.Config{Host: "management.invalid", Transport: toManagement})
	if err != nil {
		return nil, err
	}
	for i, p := range conn.Fleet {
		conn.Fleet[i] = oneByOne{p, q.operator}
	}
	records, err := cache.New(conn.Config, cache.Options{Scheme: conn.Scheme(), Mapper: conn.RESTMapper(), SyncPeriod: new(time.Duration(0))})
	if err != nil {
		return nil, err
	}
	removals := removalstore.New(conn, records, clock.RealClock{})
	r := removal.New(life, removal.Options{Store: removals, Live: conn, Cached: records, Fleet: conn.Fleet,
		Shard: shard.Shard{Selector: labels.Everything()}, Clock: clock.RealClock{},
		Configure: func(context.Context, *fleet.Cluster) (*rest.Config, error) {
			return &rest.Config{Host: "workload.invalid", Transport: toWorkload}, nil
		}}, q)
	if _, err := records.GetInformer(life, &v1.PoolPolicy{}); err != nil {
		return nil, err
	}
	if err := source.Kind(records, &v1.NodeRemoval{}, r.OnRemoval()).Start(life, q); err != nil {
		return nil, err
	}
	var reconciler reconcile.Reconciler = r
	wakeCluster := r.WakeCluster
	if rotates {
		rotations := rotationcontroller.New(rotationcontroller.Options{Store: removals, Connections: r.Connections(), Live: conn, Cached: records, Rotations: conn.ListRotations,
			Fleet: conn.Fleet, Selector: must(labels.Parse("!" + otherShard)), Clock: clock.RealClock{}}, queue{operator: q.operator, namespace: rotationKeys})
		changed := handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, removal *v1.NodeRemoval) []reconcile.Request {
			rotations.OnChange(removal)
			return nil
		})
		if err := source.Kind(records, &v1.NodeRemoval{}, changed).Start(life, q); err != nil {
			return nil, err
		}
		go func() { _ = conn.RotationKind.Watch(life, nil, rotations.OnChange) }()
		wakeCluster = func(cluster fleet.Key) {
			r.WakeCluster(cluster)
			rotations.WakeCluster(cluster)
		}
		reconciler = reconcile.Func(func(ctx context.Context, key reconcile.Request) (reconcile.Result, error) {
			if key.Namespace != rotationKeys {
				return r.Reconcile(ctx, key)
			}
			key.Namespace = clusterName
			return rotations.Reconcile(ctx, key)
		})
	}
	// The source would race the cache's start, and poll for its informer if it lost.
	synctest.Wait()
	// These fail only when life ends.
	go func() { _ = records.Start(life) }()
	go func() { _ = conn.Fleet.Watch(life, nil, wakeCluster) }()
	return reconciler, nil
}

// oneByOne has the scheduler order the reconciles that waited for a platform's cache. They would all wake at once, and race.
type oneByOne struct {
	fleet.Platform
	operator *operator
}

func (p oneByOne) Clusters(ctx context.Context, q fleet.Query) ([]*fleet.Cluster, error) {
	asked := time.Now()
	clusters, err := p.Platform.Clusters(ctx, q)
	if q.Cached && time.Since(asked) > 0 {
		p.operator.yield(ctx, q.Namespace+"/"+q.Cluster)
	}
	return clusters, err
}

// rotationKeys stands for the namespace in the keys of rotations, since one queue serves both controllers.
const rotationKeys = "rotations"

// queue takes the reconciler's wake-ups. Its other methods are a worker's, and the model is the worker.
type queue struct {
	workqueue.TypedRateLimitingInterface[reconcile.Request]
	operator *operator
	// namespace, if set, replaces that of each key.
	namespace string
}

func (q queue) Add(key reconcile.Request) { q.AddAfter(key, 0) }

func (q queue) AddAfter(key reconcile.Request, d time.Duration) {
	key.Namespace = cmp.Or(q.namespace, key.Namespace)
	q.operator.post(func(in *inbox) { in.added = append(in.added, addition{key, d}) })
}

// backoff is the controller's rate limit.
func backoff(failures int) time.Duration {
	return min(50*time.Millisecond<<min(failures, 10), 5*time.Second)
}

// sharedByGoroutines reports whether others may wait for this request in a sync.Once, as the cordons of one pass do.
// It cannot wait for the scheduler, since synctest does not count a goroutine that waits for a mutex as at rest.
func sharedByGoroutines(r *request) bool { return r.is(http.MethodGet, "noderemovals") && r.name != "" }
