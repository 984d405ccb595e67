package workload

import (
	"context"
	"errors"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

const redialAfter = 2 * time.Second

// Connections watches each workload cluster for as long as something uses
// it. All waiting happens in the background, so a dead cluster holds up no other.
type Connections struct {
	*sessions
	wake func(user types.NamespacedName)
}

// sessions are shared by all kinds of user.
type sessions struct {
	life      context.Context
	configure Configure
	// ownRights are those in the cluster that is reached without a Secret.
	ownRights Rights

	mu    sync.Mutex
	byKey map[fleet.Key]*session
}

// user is an object that uses a cluster. Objects of two kinds may have the same name.
type user struct {
	*Connections
	types.NamespacedName
}

// Configure says how to reach a cluster.
type Configure func(context.Context, *fleet.Cluster) (*rest.Config, error)

type session struct {
	stop   context.CancelFunc
	users  map[user]*Interest
	pinned bool
	conn   *Conn
	err    error
}

// Interest narrows the changes that wake a user.
type Interest struct {
	// Nodes are watched with their pods and volumes.
	Nodes sets.Set[string]
	// ProviderIDs are those of Nodes that have yet to register.
	ProviderIDs sets.Set[string]
	// Namespaces are watched for budgets, Deployments, their autoscalers and unscheduled pods.
	Namespaces sets.Set[string]
}

// NewConnections returns connections that end with life, and call wake for each user that a change concerns.
func NewConnections(life context.Context, configure Configure, ownRights Rights, wake func(types.NamespacedName)) *Connections {
	return &Connections{&sessions{life: life, configure: configure, ownRights: ownRights, byKey: map[fleet.Key]*session{}}, wake}
}

// For returns the same connections, for another controller's users.
func (c *Connections) For(wake func(types.NamespacedName)) *Connections {
	return &Connections{c.sessions, wake}
}

// Use returns the connection to a cluster, or why there is none. Both are nil
// while the first attempt is under way. Every change wakes the user until it calls Narrow.
func (c *Connections) Use(name types.NamespacedName, cluster *fleet.Cluster) (*Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.session(cluster)
	s.users[user{c, name}] = nil
	return s.conn, s.err
}

// Existing returns the connection that a cluster still has, if any.
func (c *Connections) Existing(cluster fleet.Key) *Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.byKey[cluster]; s != nil {
		return s.conn
	}
	return nil
}

// Pin is Use for a user that never leaves, and is never woken.
func (c *Connections) Pin(cluster *fleet.Cluster) (*Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.session(cluster)
	s.pinned = true
	return s.conn, s.err
}

func (c *Connections) session(cluster *fleet.Cluster) *session {
	s := c.byKey[cluster.Key]
	if s == nil {
		ctx, stop := context.WithCancel(c.life)
		s = &session{stop: stop, users: map[user]*Interest{}}
		c.byKey[cluster.Key] = s
		go c.keep(ctx, s, &fleet.Cluster{Key: cluster.Key, Access: cluster.Access})
	}
	return s
}

// Narrow sets what wakes a user from now on.
func (c *Connections) Narrow(name types.NamespacedName, cluster fleet.Key, interest Interest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.byKey[cluster]; s != nil {
		s.users[user{c, name}] = &interest
	}
}

// Leave ends a user's use, and closes a connection that nobody else has.
func (c *Connections) Leave(name types.NamespacedName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, s := range c.byKey {
		delete(s.users, user{c, name})
		if len(s.users) == 0 && !s.pinned {
			s.stop()
			delete(c.byKey, key)
		}
	}
}

// Reachable reports whether each cluster in use answers, once that is known.
func (c *Connections) Reachable() map[fleet.Key]bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	reachable := map[fleet.Key]bool{}
	for key, s := range c.byKey {
		if s.conn != nil || s.err != nil {
			reachable[key] = s.conn != nil
		}
	}
	return reachable
}

// keep reads the Secret anew for each attempt.
func (c *Connections) keep(ctx context.Context, s *session, cluster *fleet.Cluster) {
	source := func(ctx context.Context) (*rest.Config, error) { return c.configure(ctx, cluster) }
	for silence := listSilence; ; {
		connected := false
		err := watch(ctx, source, c.ownRights.In(cluster), silence, func(conn *Conn) {
			connected = true
			c.set(s, conn, nil)
		}, func(obj runtime.Object) { c.changed(s, obj) })
		c.set(s, nil, err)
		// Now that the error shows, a server that is only slow can be given longer.
		if !connected && errors.Is(err, ErrNoAnswer) {
			silence = laterDeadline
		} else {
			silence = listSilence
		}
		if !pause(ctx, redialAfter) {
			return
		}
	}
}

func (c *Connections) set(s *session, conn *Conn, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.conn, s.err = conn, err
	for user := range s.users {
		user.wake(user.NamespacedName)
	}
}

func (c *Connections) changed(s *session, obj runtime.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for user, interest := range s.users {
		if s.conn != nil && (interest == nil || interest.covers(obj)) {
			user.wake(user.NamespacedName)
		}
	}
}

func (i *Interest) covers(obj runtime.Object) bool {
	switch o := obj.(type) {
	case *corev1.Node:
		return i.Nodes.Has(o.Name) || i.ProviderIDs.Has(o.Spec.ProviderID)
	case *corev1.Pod:
		return i.Nodes.Has(o.Spec.NodeName) || (o.Spec.NodeName == "" && i.Namespaces.Has(o.Namespace))
	case *autoscalingv2.HorizontalPodAutoscaler:
		return i.Namespaces.Has(o.Namespace)
	case *storagev1.VolumeAttachment:
		return i.Nodes.Has(o.Spec.NodeName)
	case *policyv1.PodDisruptionBudget:
		return i.Namespaces.Has(o.Namespace)
	case *appsv1.Deployment:
		return i.Namespaces.Has(o.Namespace)
	}
	return false
}
