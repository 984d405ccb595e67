package rotation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
	"github.com/nodeshed/nodeshed/internal/window"
)

const (
	// agedKeptFor is how long the record of a rotation by age is kept. One that was refused or cancelled is not tried again before then.
	agedKeptFor = 24 * time.Hour
	// busyRetry is when a pool that has other work is looked at again.
	busyRetry = time.Minute
)

// ByAge returns the rotation that a pool's maxAge calls for now, or else when to ask again. existing are the namespace's rotations.
func ByAge(c *fleet.Cluster, pool *fleet.Pool, governing *v1.PoolPolicy, existing []v1.NodeRotation, now time.Time) (*v1.NodeRotation, time.Time) {
	machines := filter(c.MachinesOf(pool.Name), func(m *fleet.Machine) bool { return !m.Deleting && m.Maintenance == nil })
	schedule, err := window.Compile(governing.Spec.Windows)
	if governing.Spec.MaxAge == nil || len(machines) == 0 || c.Deleting || !pool.Change.Supported() || err != nil {
		return nil, time.Time{}
	}
	oldest := slices.MinFunc(machines, func(a, b *fleet.Machine) int { return a.Created.Compare(b.Created) })
	if due := oldest.Created.Add(governing.Spec.MaxAge.Duration); now.Before(due) {
		return nil, due
	}
	// It pins its machines only once it can start, so that it keeps no other rotation from the pool meanwhile.
	if !schedule.Open(now) {
		return nil, schedule.Next(now)
	}

	// Its name comes from the machine, so a cache that lags cannot cause a second.
	prefix := fleet.Slug("age", pool.Name) + "-"
	name := fmt.Sprintf("%s%.8s", prefix, oldest.UID)
	member := fleet.IsControlPlaneOrEtcd(pool.Roles)
	busy := slices.ContainsFunc(existing, func(r v1.NodeRotation) bool {
		switch byAge := strings.HasPrefix(r.Name, prefix) && slices.Equal(r.Spec.Pools, []string{pool.Name}); {
		case r.Name == name:
			return true
		case r.Spec.Cluster != c.Name:
			return false
		case r.Status.Phase.Finished():
			return byAge && r.Status.Phase != v1.PhaseSucceeded
		}
		return r.Status.Phase != v1.PhaseRunning || slices.ContainsFunc(r.Status.Pools, func(p v1.RotatedPool) bool {
			other := c.Pool(p.Name)
			return other == pool || (member && other != nil && fleet.IsControlPlaneOrEtcd(other.Roles))
		})
	})
	if busy || c.Paused || rollingOut(pool) {
		return nil, now.Add(busyRetry)
	}
	return &v1.NodeRotation{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: name}, Spec: v1.NodeRotationSpec{
		Cluster: c.Name, Pools: []string{pool.Name}, OlderThan: governing.Spec.MaxAge, RequestedBy: text.Clip("PoolPolicy "+governing.Name, 253),
		Reason: "older than the maxAge of " + text.Duration(governing.Spec.MaxAge.Duration), ExpireAfter: &metav1.Duration{Duration: agedKeptFor},
	}}, now.Add(busyRetry)
}
