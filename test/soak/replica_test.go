package soak

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

// replica is an operator behind a proxy of its own. It is started again whenever it ends, as a pod is.
type replica struct {
	*rig.Proxy
	binary  string
	mu      sync.Mutex
	process *rig.Operator
}

func startReplica(t *testing.T, c rig.Cluster, binary string, args ...string) *replica {
	t.Helper()
	r := &replica{Proxy: rig.Must(c.NewFullProxy())(t), binary: binary}
	if c.Standalone() {
		args = append(args, "--lease-namespace", c.Namespace)
	}
	start := func() (_ *rig.Operator, err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.process = nil; t.Context().Err() == nil {
			r.process, err = c.StartOperatorFrom(r.binary, r.Kubeconfig, append(args, "-n", c.Namespace)...)
		}
		return r.process, err
	}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			o, err := start()
			if err != nil {
				t.Errorf("starting the operator: %v", err)
			}
			if o == nil || err != nil {
				return
			}
			if _ = o.Wait(); o.ProcessState.Exited() {
				time.Sleep(time.Second)
			}
			if log := o.Log(t); strings.Contains(log, "panic") || strings.Contains(log, "fatal error") {
				t.Errorf("the operator of %s panicked:\n%s", c.Name, log)
			}
		}
	})
	t.Cleanup(func() {
		r.signal(syscall.SIGKILL)
		running.Wait()
	})
	return r
}

// alone starts a cluster's only operator.
func alone(t *testing.T, c rig.Cluster, binary string) *replica {
	t.Helper()
	return startReplica(t, c, binary, "--leader-elect=false")
}

func (r *replica) signal(signal syscall.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.process != nil && r.process.Process != nil {
		_ = r.process.Process.Signal(signal)
	}
}

// log is that of the process that runs now.
func (r *replica) log(t testing.TB) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.process == nil {
		return ""
	}
	return r.process.Log(t)
}

// resource returns what a request is for, such as pods/eviction.
func resource(r rig.Request) string {
	parts := strings.Split(r.Path, "/")
	i := slices.Index(parts, "namespaces") + 2
	if i < 2 {
		i = slices.Index(parts, "v1") + 1
	}
	switch rest := parts[min(i, len(parts)-1):]; len(rest) {
	case 3:
		return rest[0] + "/" + rest[2]
	default:
		return rest[0]
	}
}

func writes(r rig.Request) bool { return r.Method != http.MethodGet }

func deletesMachine(r rig.Request) bool {
	return r.Method == http.MethodDelete && (resource(r) == "machines" || resource(r) == "nodeclaims")
}

// lowers reports whether a request writes the size of one of these.
func lowers(r rig.Request, kind string) bool {
	return r.Method == http.MethodPatch && resource(r) == kind && strings.Contains(r.Body, `/replicas"`)
}

// recordedCommit returns the commit in the status that a request writes, if there is one. The removal must have one pool.
func recordedCommit(r rig.Request) *v1.Commit {
	var removal v1.NodeRemoval
	if !writes(r) || resource(r) != "noderemovals/status" || json.Unmarshal([]byte(r.Body), &removal) != nil || len(removal.Status.Pools) == 0 {
		return nil
	}
	return removal.Status.Pools[0].Commit
}
