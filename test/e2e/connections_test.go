package e2e

import (
	"encoding/base64"
	"errors"
	"flag"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

var blockerWithin = flag.Duration("blocker-within", 0, "fail if a fault takes longer than this to show as a blocker; for a machine that runs nothing else")

// outage makes some requests to workload clusters hang or fail.
type outage struct {
	began atomic.Pointer[time.Time]
	end   func()
}

func startOutage(t *testing.T, via *rig.Proxy, hang bool, matches func(rig.Request) bool) *outage {
	o, over := &outage{}, make(chan struct{})
	remove := via.Inject(func(r rig.Request) bool {
		if !r.Workload || !matches(r) {
			return false
		}
		if o.began.CompareAndSwap(nil, new(time.Now())); hang {
			<-over
			r.Drop()
		}
		r.Fail(apierrors.NewInternalError(errors.New("injected")))
		return true
	})
	o.end = sync.OnceFunc(func() { remove(); close(over) })
	t.Cleanup(o.end)
	return o
}

// stage is a point of a removal, and one kind of request that it makes there.
type stage struct {
	name     string
	requests func(rig.Request) bool
	// pod puts one on the target. restart has a budget hold the removal, while a new operator meets the fault.
	pod, restart bool
	// late is past the point of no return.
	late  bool
	flags []string
}

func request(method, path string) func(rig.Request) bool {
	return func(r rig.Request) bool {
		return r.Method == method && !r.Watch && strings.Contains(r.Path+"?"+r.Query, path)
	}
}

var commitStages = []stage{
	{name: "the last read of the node", requests: request(http.MethodGet, "/nodes/")},
	{name: "the last list of its pods", requests: request(http.MethodGet, "spec.nodeName")},
}

var otherStages = []stage{
	{name: "the version", requests: request(http.MethodGet, "/version"), restart: true},
	{name: "the list and watch of pods", requests: func(r rig.Request) bool { return strings.HasSuffix(r.Path, "/v1/pods") }, restart: true},
	{name: "the cordon", requests: request(http.MethodPatch, "/nodes/")},
	{name: "the surge", requests: request(http.MethodPatch, "/deployments/"), pod: true, flags: []string{"--surge"}},
	{name: "the eviction", requests: request(http.MethodPost, "/eviction"), pod: true},
	{name: "the read of the node once the machine is gone", requests: request(http.MethodGet, "/nodes/"), late: true},
	{name: "the list of surges at the end", requests: request(http.MethodGet, "surged-by"), late: true},
}

func TestEveryRequestToAWorkloadClusterMayHangOrFail(t *testing.T) {
	t.Parallel()
	for mode, hang := range map[string]bool{"hang": true, "fail": false} {
		for kind, stages := range map[string][]stage{"ClusterAPI": slices.Concat(commitStages, otherStages), "Gardener": commitStages[1:]} {
			t.Run(kind+"/"+mode, func(t *testing.T) {
				t.Parallel()
				c := isolated()
				c.Kind = kind
				l := &outageLane{pool: c.NewPool(t, len(stages)+1), via: rig.Must(sandbox.NewFullProxy())(t), hang: hang, whole: t}
				l.operator = operate(t, c, l.via.Kubeconfig)
				for _, s := range stages {
					if !t.Run(s.name, func(t *testing.T) { l.run(t, s) }) {
						return
					}
				}
			})
		}
	}
}

// outageLane takes one machine of its pool at each stage.
type outageLane struct {
	pool     *rig.Pool
	via      *rig.Proxy
	operator *rig.Operator
	hang     bool
	whole    *testing.T
}

func (l *outageLane) run(t *testing.T, s stage) {
	p := l.pool.In(t)
	p.TakeStock()
	target := p.M[len(p.M)-1]
	a := p.Apps(target)
	if s.pod || s.restart {
		a.Deployment("web", 1)
		a.Open(p.M[0])
	}
	if s.restart {
		a.Budget("web", "web", "min 1")
	}
	if !s.late {
		r, o := l.meet(t, p, s, target)
		p.Run("cancel", r.Name, "--no-wait").Want(t, 0, "cancelled")
		o.end()
		r.End(v1.PhaseCancelled)
		p.Expect(rig.Outcome{})
	}
	r, o := l.meet(t, p, s, target)
	if o.end(); s.restart {
		a.DropBudget("web")
	}
	r.End(v1.PhaseSucceeded)
	p.Expect(rig.Removed(target))
}

// meet starts a removal, and returns once the fault shows as its blocker and its pool is free.
func (l *outageLane) meet(t *testing.T, p *rig.Pool, s stage, target rig.Machine) (r *rig.Removal, o *outage) {
	begin := func() { r = p.Begin(append([]string{"remove", target.Node}, s.flags...)...) }
	switch {
	case s.restart:
		begin()
		r.Blocked(v1.CauseBudget, "never")
		l.operator.Kill()
		o = startOutage(t, l.via, l.hang, s.requests)
		l.operator = operate(l.whole, p.Cluster, l.via.Kubeconfig)
	case s.late:
		p.Hold(target)
		begin()
		r.Blocked(v1.CauseHook, rig.TestHook)
		o = startOutage(t, l.via, l.hang, s.requests)
		p.Unhold(target)
	default:
		o = startOutage(t, l.via, l.hang, s.requests)
		begin()
	}
	r.Await("the fault as a blocker", func(n *v1.NodeRemoval) bool {
		return slices.ContainsFunc(n.Status.Machines[0].Blockers, func(b v1.Blocker) bool {
			return strings.Contains(b.Message, "injected") || strings.Contains(b.Message, "answer")
		})
	})
	took := time.Since(*o.began.Load())
	if t.Logf("the blocker showed after %.1f s", took.Seconds()); *blockerWithin > 0 && took > *blockerWithin {
		t.Errorf("that is later than %s", *blockerWithin)
	}
	rig.Eventually(t, "the pool to be free", func() error {
		left := slices.DeleteFunc(p.Leftovers(rig.Outcome{}), func(trace string) bool { return strings.HasPrefix(trace, "node ") })
		return rig.Unless(len(left) == 0, "%v", left)
	})
	return r, o
}

func TestAListThatHangsCostsThePlanOrOnlyAWarning(t *testing.T) {
	t.Parallel()
	c := isolated()
	p := c.NewPool(t, 2)
	via := rig.Must(sandbox.NewFullProxy())(t)
	operate(t, c, via.Kubeconfig)
	p.Via = via.Kubeconfig
	listOf := func(resource string) func(rig.Request) bool {
		return func(r rig.Request) bool { return strings.HasSuffix(r.Path, "/"+resource) }
	}
	pods := startOutage(t, via, true, listOf("pods"))
	p.Run("plan", p.M[1].Node).Want(t, 1, "pods not checked", "listing pods: no answer", "nor can the operator")
	p.ApplyRemoval(t, rig.Targets(p.M[1])).End(v1.PhaseRefused, "unreachable", "watching pods: no answer")
	pods.end()

	startOutage(t, via, true, listOf("jobs"))
	startOutage(t, via, false, listOf("horizontalpodautoscalers"))
	p.Run("remove", p.M[1].Node, "--yes").Want(t, 0, "listing jobs failed", "listing horizontalpodautoscalers failed", "injected")
	p.Expect(rig.Removed(p.M[1]))
}

var secretKind = corev1.SchemeGroupVersion.WithKind("Secret")

func kubeconfigOf(t *testing.T, c rig.Cluster) []byte {
	t.Helper()
	var secret corev1.Secret
	rig.Check(t, c.Management.Get(t.Context(), client.ObjectKey{Namespace: c.Namespace, Name: c.Name + "-kubeconfig"}, &secret))
	return secret.Data["value"]
}

func setKubeconfig(t *testing.T, c rig.Cluster, kubeconfig []byte) {
	t.Helper()
	c.Patch(t, secretKind, c.Name+"-kubeconfig", `{"data":{"value":"`+base64.StdEncoding.EncodeToString(kubeconfig)+`"}}`)
}

func TestAnotherClustersKubeconfigDestroysNothing(t *testing.T) {
	t.Parallel()
	c := isolated()
	a := blocked(t, c)
	first := operate(t, c, c.Kubeconfig())
	own, wrong := kubeconfigOf(t, c), kubeconfigOf(t, rig.Cluster{Sandbox: sandbox, Name: "other", Namespace: "elsewhere"})
	setKubeconfig(t, c, wrong)
	a.Run("remove", a.M[0].Node, "--yes").Want(t, 1, "none of its nodes")
	a.ApplyRemoval(t, rig.Targets(a.M[0])).End(v1.PhaseRefused, "unreachable", "none of its nodes")

	setKubeconfig(t, c, own)
	r := a.Begin("remove", a.M[0].Node)
	r.Blocked(v1.CauseBudget, "never")
	first.Kill()
	setKubeconfig(t, c, wrong)
	operate(t, c, c.Kubeconfig())
	r.Blocked(v1.CauseUnreachable, "none of its nodes")
	rig.Equal(t, "VMs destroyed", len(a.Events("destroyed")), 0)
	setKubeconfig(t, c, own)
	a.DropBudget("web")
	r.End(v1.PhaseSucceeded)
	a.Expect(rig.Removed(a.M[0]))
}

func TestANodeThatVanishesDuringItsDrainIsNotTakenForEmpty(t *testing.T) {
	t.Parallel()
	a := blocked(t, drains)
	r := a.Begin("remove", a.M[0].Node)
	r.Blocked(v1.CauseBudget, "never")
	rig.Check(t, a.API.CoreV1().Nodes().Delete(t.Context(), a.M[0].Node, metav1.DeleteOptions{}))
	done := r.End(v1.PhaseSucceeded, "the Node of "+a.M[0].Node+" was gone before it could be drained")
	rig.Equal(t, "nodeMissing", done.Status.Machines[0].NodeMissing, true)
	r.Event("NodeMissing", a.M[0].Node)
}

func TestARotatedTokenIsPickedUpWithoutAGap(t *testing.T) {
	t.Parallel()
	c := isolated()
	a := blocked(t, c)
	via := rig.Must(sandbox.NewFullProxy())(t)
	operator := operate(t, c, via.Kubeconfig)
	r := a.Begin("remove", a.M[0].Node)
	r.Blocked(v1.CauseBudget, "never")

	file := rig.Must(clientcmd.Load(kubeconfigOf(t, c)))(t)
	user := file.AuthInfos[file.Contexts[file.CurrentContext].AuthInfo]
	expired := user.Token
	user.Token = rig.Must(sandbox.Config(c.Server))(t).BearerToken
	setKubeconfig(t, c, rig.Must(clientcmd.Write(*file))(t))
	var refused, reconnected atomic.Int32
	via.Inject(func(r rig.Request) bool {
		if r.Workload && r.Watch && strings.HasSuffix(r.Path, "/v1/pods") {
			reconnected.Add(1)
		}
		if r.Workload && r.Token == expired {
			refused.Add(1)
			r.Fail(apierrors.NewUnauthorized("expired"))
			return true
		}
		return false
	})
	a.DropBudget("web")
	r.End(v1.PhaseSucceeded)
	rig.Equal(t, "the old token was refused", refused.Load() > 0, true)
	rig.Equal(t, "new connections", reconnected.Load(), 0)
	rig.Equal(t, "the log has the refusal", strings.Contains(operator.Log(t), "expired"), false)
}
