package soak

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/test/rig"
)

const longestLag = 5 * time.Second

// fault runs for as long as it lasts, and mends what it broke.
type fault struct {
	name   string
	weight int
	run    func(*rand.Rand)
}

// plague runs one fault after another until the campaign is over.
func (c *campaign) plague(cluster string, dice *rand.Rand, gap time.Duration, faults ...fault) {
	var lots []fault
	for _, f := range faults {
		for range f.weight {
			lots = append(lots, f)
		}
	}
	c.plagues.Go(func() {
		for c.pause(between(dice, gap/4, gap*7/4)) {
			if f := lots[dice.IntN(len(lots))]; c.truces.Load() == 0 {
				diary.note(cluster, "%s", f.name)
				c.report.add("fault: "+f.name, 1)
				f.run(dice)
				diary.note(cluster, "%s is over", f.name)
			}
		}
	})
}

func between(dice *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(dice.Int64N(int64(most-least)))
}

// spell waits for as long as a fault lasts.
func (c *campaign) spell(dice *rand.Rand) { c.pause(between(dice, 4*time.Second, 16*time.Second)) }

// plagueControllers has the faults that hit every cluster at once.
func (c *campaign) plagueControllers(t *testing.T) {
	c.plague("", c.dice("controller lag"), 20*time.Second, fault{"lagging watches of the machine controllers", 1, func(dice *rand.Rand) {
		resources := []string{"machines", "machines", "machinesets", "machinedeployments", "machines machinesets machinedeployments kubeadmcontrolplanes"}
		ofKarpenter := []string{"nodeclaims", "nodepools", "nodeclaims nodepools"}
		lag := between(dice, time.Second/2, longestLag).String() + " " + resources[dice.IntN(len(resources))] + " " + ofKarpenter[dice.IntN(len(ofKarpenter))]
		diary.note("", "by %s", lag)
		sandbox.Order(t, "lag", lag)
		c.spell(dice)
		sandbox.Order(t, "lag", "0")
	}})
	c.plague("", c.dice("restarts"), 4*time.Minute, fault{"a restart of Cluster API", 1, func(*rand.Rand) { sandbox.Order(t, "restart", server) }})
}

// pair is a cluster's two operators, of which one leads.
type pair struct {
	*campaign
	t        *testing.T
	cluster  rig.Cluster
	replicas []*replica
	leader   atomic.Pointer[replica]
	// account is the one whose token is in the cluster's kubeconfig, once that has been rotated.
	account string
}

func (c *campaign) operate(t *testing.T, cluster rig.Cluster) *pair {
	p := &pair{campaign: c, t: t, cluster: cluster}
	var provider []string
	if !cluster.Standalone() {
		provider = []string{"--autoscaler-listen=127.0.0.1:0", "--autoscaler-cluster=" + cluster.Namespace + "/" + cluster.Name}
	}
	for range 2 {
		r := startReplica(t, cluster, rig.Binary("nodeshed"), provider...)
		r.Inject(func(req rig.Request) bool {
			if !writes(req) || resource(req) != "leases" {
				return false
			}
			answer := req.Send()
			if answer.Code < http.StatusMultipleChoices {
				p.leader.Store(r)
			}
			req.Answer(answer)
			return true
		})
		p.replicas = append(p.replicas, r)
	}
	rig.Eventually(t, "a leader", func() error { return rig.Unless(p.leader.Load() != nil, "there is none") })
	return p
}

// plagueCluster runs the operator's, the network's and the cluster's faults side by side, so that they overlap.
func (p *pair) plagueCluster() {
	plague := func(what string, gap time.Duration, faults ...fault) {
		p.plague(p.cluster.Name, p.dice(p.cluster.Kind, what, len(p.pairs)), gap, faults...)
	}
	plague("operator", 35*time.Second, fault{"a killed leader", 1, p.killLeader}, fault{"a stalled leader", 1, p.stallLeader})
	plague("lag", 12*time.Second, fault{"lagging watches of the operator", 1, p.lag})
	plague("errors", 12*time.Second,
		fault{"API errors", 1, p.spoil(func(r rig.Request) { r.Fail(apierrors.NewInternalError(errors.New("injected"))) })},
		fault{"throttling", 1, p.spoil(rig.Request.Throttle)},
		fault{"lost replies", 1, p.spoil(func(r rig.Request) {
			if writes(r) {
				r.Land()
			}
			r.Drop()
		})})
	faults := []fault{{"a workload cluster cut off", 1, p.cut}, {"a rotated kubeconfig", 1, p.rotate}}
	if p.cluster.Gardener() {
		faults = append(faults, fault{"a restart of MCM", 1, func(*rand.Rand) { sandbox.Order(p.t, "restart", p.cluster.Name) }})
	}
	if p.cluster.Karpenter() {
		// The operator reaches it without a Secret, and the other faults cut that path.
		faults = []fault{{"a restart of Karpenter", 1, func(*rand.Rand) { sandbox.Order(p.t, "restart", p.cluster.Name) }}}
	}
	plague("cluster", 100*time.Second, faults...)
}

// atNextWrite has something happen to the leader at its next write that is no lease's or Event's, or else after a while.
// The write is held until that is over, and then sent.
func (p *pair) atNextWrite(leader *replica, happen func()) {
	var taken atomic.Bool
	over := make(chan struct{})
	defer leader.Inject(func(r rig.Request) bool {
		if !writes(r) || resource(r) == "leases" || resource(r) == "events" || taken.Swap(true) {
			return false
		}
		defer close(over)
		diary.note(p.cluster.Name, "with %s %s on its way", r.Method, r.Path)
		happen()
		r.Answer(r.Send())
		return true
	})()
	if within(10*time.Second, taken.Load); !taken.Swap(true) {
		happen()
		return
	}
	<-over
}

func (p *pair) killLeader(*rand.Rand) {
	leader := p.leader.Load()
	p.atNextWrite(leader, func() { leader.signal(syscall.SIGKILL) })
}

// stallLeader freezes it in the middle of a write, and lets it go on only after the other has taken over.
func (p *pair) stallLeader(dice *rand.Rand) {
	old, longer := p.leader.Load(), between(dice, 0, 8*time.Second)
	p.atNextWrite(old, func() {
		old.signal(syscall.SIGSTOP)
		if within(time.Minute, func() bool { return p.leader.Load() != old }) {
			p.report.add("fault: a stalled leader that woke under a new one", 1)
		}
		p.pause(longer)
	})
	old.signal(syscall.SIGCONT)
}

// lag gives each resource a delay of its own, so that the operator's caches disagree.
func (p *pair) lag(dice *rand.Rand) {
	delays := make([]time.Duration, 16)
	for i := range delays {
		delays[i] = max(between(dice, -longestLag/2, longestLag), 0)
	}
	for _, r := range p.replicas {
		r.SetLag(func(resource string) time.Duration { return delays[hash(resource)%uint64(len(delays))] })
		defer r.SetLag(nil)
	}
	p.spell(dice)
}

// spoil is a fault that hits some of the requests to either API server.
func (p *pair) spoil(how func(rig.Request)) func(*rand.Rand) {
	return func(dice *rand.Rand) {
		var mu sync.Mutex
		share, own := 0.1+0.4*dice.Float64(), rand.New(rand.NewPCG(dice.Uint64(), 0))
		for _, r := range p.replicas {
			defer r.Inject(func(req rig.Request) bool {
				mu.Lock()
				hit := own.Float64() < share
				mu.Unlock()
				if hit {
					how(req)
				}
				return hit
			})()
		}
		p.spell(dice)
	}
}

func (p *pair) cut(dice *rand.Rand) {
	sandbox.Order(p.t, "cut", p.cluster.Name)
	p.spell(dice)
	sandbox.Order(p.t, "mend", p.cluster.Name)
}

// rotate puts a new account's token in the cluster's kubeconfig Secret, and revokes the last.
func (p *pair) rotate(*rand.Rand) {
	t, ctx, name := p.t, p.t.Context(), rig.Unique("account")
	api := sandbox.Clients(t, server)
	accounts := api.CoreV1().ServiceAccounts(metav1.NamespaceDefault)
	rig.Must(accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}))(t)
	rig.Must(api.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: name},
		RoleRef:  rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceDefault, Name: name}}}, metav1.CreateOptions{}))(t)
	token := rig.Must(accounts.CreateToken(ctx, name, &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(86400))}}, metav1.CreateOptions{}))(t)

	secretName, key := p.cluster.Name+"-kubeconfig", "value"
	if p.cluster.Gardener() {
		secretName, key = "gardener", "kubeconfig"
	}
	var secret corev1.Secret
	rig.Check(t, sandbox.Management.Get(ctx, client.ObjectKey{Namespace: p.cluster.Namespace, Name: secretName}, &secret))
	before, file := secret.DeepCopy(), rig.Must(clientcmd.Load(secret.Data[key]))(t)
	for _, user := range file.AuthInfos {
		user.Token = token.Status.Token
	}
	secret.Data[key] = rig.Must(clientcmd.Write(*file))(t)
	rig.Check(t, sandbox.Management.Patch(ctx, &secret, client.MergeFrom(before)))

	if p.account != "" {
		rig.Check(t, accounts.Delete(ctx, p.account, metav1.DeleteOptions{}))
		p.report.add("fault: a rotated kubeconfig whose old token was revoked", 1)
	}
	p.account = name
}
