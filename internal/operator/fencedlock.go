package operator

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
)

const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	// writeWindow ends before another operator may take the lease.
	writeWindow = leaseDuration - 2*time.Second
)

var errLapsed = errors.New("not sent: this operator has not renewed its lease in time")

// fencedLeaseLock is the leader election's lock. It stops the writes of an operator whose lease may
// be another's, since one that wakes from a stall runs on for seconds before it is ended.
type fencedLeaseLock struct {
	resourcelock.Interface
	clock   clock.PassiveClock
	renewed atomic.Pointer[time.Time]
}

// newFencedLeaseLock publishes the provider's address, if there is one, as part of the lease's holder.
func newFencedLeaseLock(cfg *rest.Config, lease types.NamespacedName, provider string) (*fencedLeaseLock, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	lock, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, lease.Namespace, lease.Name,
		resourcelock.ResourceLockConfig{Identity: strings.TrimSuffix(host+"_"+string(uuid.NewUUID())+addressMark+provider, addressMark)}, cfg, renewDeadline)
	return &fencedLeaseLock{Interface: lock, clock: clock.RealClock{}}, err
}

func (t *fencedLeaseLock) holds() bool {
	renewed := t.renewed.Load()
	return renewed != nil && t.clock.Since(*renewed) <= writeWindow
}

// Create implements resourcelock.Interface.
func (t *fencedLeaseLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return t.renew(func() error { return t.Interface.Create(ctx, record) })
}

// Update implements resourcelock.Interface.
func (t *fencedLeaseLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if record.HolderIdentity != "" {
		return t.renew(func() error { return t.Interface.Update(ctx, record) })
	}
	// client-go releases the lease without a look at who holds it by now.
	if !t.holds() {
		return errLapsed
	}
	t.renewed.Store(nil)
	return t.Interface.Update(ctx, record)
}

// renew counts from the request, since a stall may come before its answer is read.
func (t *fencedLeaseLock) renew(write func() error) error {
	sent := t.clock.Now()
	err := write()
	if err == nil {
		t.renewed.Store(&sent)
	}
	return err
}

// guard wraps the transport to any API server.
func (t *fencedLeaseLock) guard(next http.RoundTripper) http.RoundTripper { return guarded{t, next} }

type guarded struct {
	fencedLeaseLock *fencedLeaseLock
	next            http.RoundTripper
}

func (g guarded) WrappedRoundTripper() http.RoundTripper { return g.next }

func (g guarded) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet || g.fencedLeaseLock.holds() {
		return g.next.RoundTrip(req)
	}
	if req.Body != nil {
		_ = req.Body.Close()
	}
	return nil, errLapsed
}
