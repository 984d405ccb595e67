// Package cloud is the simulated cloud: VMs that register Nodes, volumes that
// attach to them, and the ledger of every VM created and destroyed.
package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

// ErrOutOfStock is why no VM of a pool with outOfStock can be made.
var ErrOutOfStock = errors.New("the cloud has no capacity left for this kind of VM")

// Cloud holds the VMs of all clusters.
type Cloud struct {
	ledger *Ledger

	mu       sync.Mutex
	clusters map[string]kubernetes.Interface
	vms      map[types.UID]*vm
	etcds    map[string]*Etcd
	made     int
	madeIn   map[poolKey]int
}

// poolKey counts node names for each API server, where they must not repeat.
type poolKey struct {
	server kubernetes.Interface
	pool   string
}

// vm is fixed once created, but for the fields from started on.
type vm struct {
	spec         MachineSpec
	api          kubernetes.Interface
	cluster      string
	machine      string
	controlPlane bool
	labels       map[string]string
	hostname     string
	// node is the hostname, or empty if the VM never joins.
	node       string
	zone       string
	address    string
	providerID string
	bootsAt    time.Time

	started, stopped atomic.Bool
	// turn guards the rest in a Project. Elsewhere one reconciler alone touches them.
	turn   sync.Mutex
	joined bool
	endsAt time.Time
}

// New returns a cloud without VMs.
func New(ledger *Ledger) *Cloud {
	return &Cloud{ledger: ledger, clusters: map[string]kubernetes.Interface{}, vms: map[types.UID]*vm{},
		etcds: map[string]*Etcd{}, madeIn: map[poolKey]int{}}
}

// Connect tells the cloud where a cluster's VMs register their Nodes.
func (c *Cloud) Connect(cluster string, api kubernetes.Interface) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clusters[cluster] = api
	c.etcds[cluster] = &Etcd{ledger: c.ledger, leaveTime: time.Second}
}

// Etcd returns a cluster's etcd membership, or nil if the cluster is not in the fleet.
func (c *Cloud) Etcd(cluster string) *Etcd {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.etcds[cluster]
}

// RunUnmanaged boots a VM that no Machine stands for, unless the cluster has one with this id.
func (c *Cloud) RunUnmanaged(ctx context.Context, cluster, id string, spec MachineSpec) error {
	uid := types.UID(cluster + "/" + id)
	v := c.find(uid)
	if v == nil {
		v = &vm{spec: spec, cluster: cluster}
		if err := c.create(uid, v); err != nil {
			return err
		}
	}
	return c.boot(ctx, v)
}

func (c *Cloud) find(id types.UID) *vm {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.vms[id]
}

func (c *Cloud) create(id types.UID, v *vm) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if v.api = c.clusters[v.cluster]; v.api == nil {
		return fmt.Errorf("cluster %q is not in the fleet", v.cluster)
	}
	if v.spec.OutOfStock {
		return ErrOutOfStock
	}
	key := poolKey{v.api, v.spec.Pool}
	c.made++
	c.madeIn[key]++
	v.providerID = fmt.Sprintf("sandbox://vm-%05d", c.made)
	v.address = fmt.Sprintf("10.0.%d.%d", c.made/250, c.made%250+1)
	v.bootsAt = time.Now().Add(v.spec.BootTime.Duration)
	v.hostname = cmp.Or(v.spec.NodeName, Suffixed(v.spec.Pool, strconv.Itoa(c.madeIn[key])))
	if !v.spec.NeverJoins {
		v.node = v.hostname
	}
	v.zone = v.spec.Zone(c.madeIn[key] - 1)
	if err := c.ledger.record(v.entry(Created)); err != nil {
		return err
	}
	c.vms[id] = v
	return nil
}

func (c *Cloud) boot(ctx context.Context, v *vm) error {
	if v.node == "" || v.joined {
		return nil
	}
	if v.spec.Kubeadm || v.spec.RKE2.Etcd {
		c.Etcd(v.cluster).join(v)
	}
	if err := v.join(ctx); err != nil {
		return err
	}
	v.joined = true
	return nil
}

// shutDown begins the VM's shutdown, unless it has begun, and returns the time that is left.
func (v *vm) shutDown() time.Duration {
	if v.endsAt.IsZero() {
		v.endsAt = time.Now().Add(v.spec.ShutdownTime.Duration)
	}
	return time.Until(v.endsAt)
}

func (c *Cloud) destroy(ctx context.Context, id types.UID, v *vm) error {
	casualties, err := v.casualties(ctx)
	if err != nil {
		return err
	}
	entry := v.entry(Destroyed)
	entry.Casualties = casualties
	if err := errors.Join(c.ledger.record(entry), c.Etcd(v.cluster).fail(v)); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.vms, id)
	return nil
}

// Stop powers off the VM with this machine's or node's name, or this provider ID.
func (c *Cloud) Stop(ctx context.Context, name string) error {
	c.mu.Lock()
	var found []*vm
	for _, v := range c.vms {
		if name != "" && (v.machine == name || v.node == name || v.providerID == name) {
			found = append(found, v)
		}
	}
	c.mu.Unlock()
	if len(found) != 1 {
		return fmt.Errorf("%d VMs are called %q; give one machine's name from the ledger", len(found), name)
	}
	v := found[0]
	v.stopped.Store(true)
	if err := v.powerOff(ctx); err != nil {
		return err
	}
	return errors.Join(c.ledger.record(v.entry(Stopped)), c.Etcd(v.cluster).fail(v))
}

// Stopped reports whether a machine's VM has been powered off.
func (c *Cloud) Stopped(machine string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, v := range c.vms {
		if v.machine == machine && v.stopped.Load() {
			return true
		}
	}
	return false
}
