package rig

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// calm is how long a pool must stand still. Cluster API reconciles an object at most once a second.
const calm = 2500 * time.Millisecond

type stock struct {
	ledger, size int
}

// TakeStock makes the pool as it is now the starting point for Judge.
func (p *Pool) TakeStock() {
	p.T.Helper()
	p.M, p.stock = p.Machines(), stock{ledger: len(p.Ledger(p.T)), size: p.Size()}
}

// Events returns the pool's ledger entries of one kind since the test took stock.
func (p *Pool) Events(event string) []Entry {
	p.T.Helper()
	return slices.DeleteFunc(p.Ledger(p.T)[p.stock.ledger:], func(e Entry) bool {
		return e.Pool != p.Name || e.Cluster != p.Cluster.Name || e.Event != event
	})
}

// Outcome is what should have become of a pool.
type Outcome struct {
	// Gone are the machines whose VMs were destroyed.
	Gone []Machine
	// Created counts new VMs, and Size is the change of the pool's size.
	Created, Size int
	// Casualties allows pods and volumes on a destroyed VM.
	Casualties bool
	// Cordoned are the machines whose nodes are to be left cordoned.
	Cordoned []Machine
	// Policy allows the annotations that a PoolPolicy puts on machines.
	Policy bool
	// Kept are the labels, or "spec.paused", that are to stay on the pool's deployment or sets.
	Kept []string
}

// Removed is the outcome of an exact removal.
func Removed(machines ...Machine) Outcome { return Outcome{Gone: machines, Size: -len(machines)} }

// Expect fails the test unless the pool comes to rest as the outcome says.
func (p *Pool) Expect(want Outcome) {
	p.T.Helper()
	for _, problem := range p.Judge(want) {
		p.T.Errorf("pool %s: %s", p.Name, problem)
	}
}

// Judge waits until the pool is at rest, and returns how it differs from the outcome.
func (p *Pool) Judge(want Outcome) (problems []string) {
	p.T.Helper()
	p.AwaitRest()
	report := func(format string, args ...any) { problems = append(problems, fmt.Sprintf(format, args...)) }
	among := func(machines []Machine, name string) bool {
		return slices.ContainsFunc(machines, func(m Machine) bool { return m.Name == name })
	}
	destroyed := p.Events("destroyed")
	for _, e := range destroyed {
		if !among(want.Gone, e.Machine) {
			report("wrong machine: %s was destroyed", e.Machine)
		} else if e.NodeWentFirst || !want.Casualties && len(e.Pods)+len(e.Volumes) > 0 {
			report("%s was destroyed too soon: %+v", e.Machine, e)
		}
	}
	for _, m := range want.Gone {
		if !slices.ContainsFunc(destroyed, func(e Entry) bool { return e.Machine == m.Name }) {
			report("target stayed: %s", m.Name)
		}
	}
	if created := len(p.Events("created")); created != want.Created {
		report("%d VMs were created, want %d", created, want.Created)
	}
	if size := p.Size(); size != p.stock.size+want.Size {
		report("the size is %d, want %d", size, p.stock.size+want.Size)
	}
	if lost := p.Events("quorum-lost"); len(lost) > 0 {
		report("quorum was lost: %+v", lost)
	}

	for _, m := range p.Machines() {
		if m.Deleting && !slices.ContainsFunc(p.M, func(old Machine) bool { return old.UID == m.UID && old.Deleting }) {
			report("wrong machine: %s is being deleted", m.Name)
		}
	}
	return append(problems, p.Leftovers(want)...)
}

// Leftovers returns what nodeshed has left on the pool, its machines and their nodes, beyond what the outcome allows.
func (p *Pool) Leftovers(want Outcome) (problems []string) {
	p.T.Helper()
	report := func(format string, args ...any) { problems = append(problems, fmt.Sprintf(format, args...)) }
	destroyed := p.Events("destroyed")
	for _, m := range p.Machines() {
		if slices.ContainsFunc(want.Cordoned, func(drained Machine) bool { return drained.UID == m.UID }) {
			withoutMaintenance(m.Annotations)
		}
		for _, trace := range append(traces(m.Annotations, m.Finalizers...), traces(m.Labels)...) {
			if !want.Policy || !strings.HasSuffix(trace, "=nodeshed-policy") {
				report("machine %s keeps %s", m.Name, trace)
			}
		}
	}
	for _, node := range p.nodes() {
		is := func(m Machine) bool { return m.Node == node.Name }
		if slices.ContainsFunc(want.Gone, is) && slices.ContainsFunc(destroyed, func(e Entry) bool { return e.Node == node.Name }) {
			report("node %s outlived its VM", node.Name)
		}
		held := slices.ContainsFunc(p.M, func(m Machine) bool { return is(m) && m.Deleting })
		if cordoned := slices.ContainsFunc(want.Cordoned, is); node.Spec.Unschedulable != cordoned && !held {
			report("node %s: cordoned is %t, want %t", node.Name, node.Spec.Unschedulable, cordoned)
		}
		if slices.ContainsFunc(want.Cordoned, is) {
			withoutMaintenance(node.Annotations)
		}
		_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
		if left := traces(node.Annotations, fmt.Sprint(node.Spec.Taints)); len(left) > 0 || excluded {
			report("node %s keeps %v; out of load balancers: %t", node.Name, left, excluded)
		}
	}
	left := p.tracesOnPool()
	for _, kept := range want.Kept {
		is := func(trace string) bool { return strings.Contains(trace, " keeps "+kept) }
		if !slices.ContainsFunc(left, is) {
			report("the pool has lost %s", kept)
		}
		left = slices.DeleteFunc(left, is)
	}
	return append(problems, left...)
}

// withoutMaintenance drops the annotations that a drained machine and its node have until it is uncordoned.
func withoutMaintenance(annotations map[string]string) {
	for _, key := range []string{"nodeshed.io/maintenance", "nodeshed.io/kept-by", "cluster.x-k8s.io/skip-remediation", "nodeshed.io/shielded", DoNotDisrupt} {
		delete(annotations, key)
	}
}

func (p *Pool) nodeSelector() string {
	return PoolLabel + "=" + p.Name + ",sandbox.nodeshed.io/cluster=" + p.Cluster.Name
}

func (p *Pool) nodes() []corev1.Node {
	return Must(p.API.CoreV1().Nodes().List(context.Background(), metav1.ListOptions{LabelSelector: p.nodeSelector()}))(p.T).Items
}

func (p *Pool) tracesOnPool() (problems []string) {
	objects := p.list(SetKind)
	if top := p.Top(); top != nil {
		objects = append(objects, *top)
	}
	for _, u := range objects {
		left := append(traces(u.GetAnnotations()), traces(u.GetLabels())...)
		if paused, _, _ := unstructured.NestedBool(u.Object, "spec", "paused"); paused {
			left = append(left, "spec.paused")
		}
		if limit, found, _ := unstructured.NestedFieldNoCopy(u.Object, "spec", "limits", "nodes"); found {
			left = append(left, fmt.Sprintf("spec.limits.nodes=%#v", limit))
		}
		for _, trace := range left {
			problems = append(problems, fmt.Sprintf("%s %s keeps %s", u.GetKind(), u.GetName(), trace))
		}
	}
	// Other tests' pools share this object, so only traces that name this one count.
	if owner, _, _ := p.owner(); owner != nil && owner.GetKind() == "Cluster" {
		for key, value := range owner.GetLabels() {
			uid, _, _ := strings.Cut(value, ".")
			if sum := sha256.Sum256([]byte(uid + p.top.Name)); key == fmt.Sprintf("nodeshed.io/grown.%x", sum[:8]) {
				problems = append(problems, "the Cluster keeps "+key)
			}
		}
		for _, trace := range traces(owner.GetAnnotations()) {
			if strings.Contains(trace, p.Name) {
				problems = append(problems, "the Cluster keeps "+trace)
			}
		}
	}
	return problems
}

// traces returns whatever mentions nodeshed, the sandbox's own keys aside, and the keys of MCM's and Karpenter's that nodeshed sets.
func traces(annotations map[string]string, more ...string) []string {
	for key, value := range annotations {
		more = append(more, key+"="+value)
	}
	return slices.DeleteFunc(more, func(s string) bool {
		key, _, _ := strings.Cut(s, "=")
		return !strings.Contains(strings.ReplaceAll(s, "sandbox.nodeshed.io", ""), "nodeshed") && key != FenceLabel && key != "force-deletion" && key != DoNotDisrupt
	})
}

// AwaitRest waits until the pool's controllers have nothing left to do, and have had time to show it.
func (p *Pool) AwaitRest() {
	p.T.Helper()
	Eventually(p.T, "pool "+p.Name+" to come to rest", p.Unrest)
}

// Unrest watches the pool for a moment, and says why it is not at rest.
func (p *Pool) Unrest() error {
	before, err := p.state()
	if err != nil {
		return err
	}
	time.Sleep(calm)
	after, err := p.state()
	return cmp.Or(err, Unless(after == before, "it keeps changing: %s", after))
}

func (p *Pool) state() (string, error) {
	var state strings.Builder
	machines, objects := p.Machines(), p.list(SetKind)
	if p.Karpenter() {
		return p.karpenterState(machines)
	} else if p.Kind == "Plain" {
		return "", nil
	}
	if top := p.Top(); top != nil {
		if size := p.Size(); int(number(top, "spec", "replicas")) != size {
			return "", fmt.Errorf("%s has not followed its owner to %d", top.GetName(), size)
		}
		objects = append(objects, *top)
	}
	for _, u := range objects {
		var all, living int64
		for _, m := range machines {
			if m.Set == u.GetName() {
				// MCM replaces a deleting machine at once.
				if !m.Deleting || !p.Gardener() {
					all++
				}
				if !m.Deleting {
					living++
				}
			}
		}
		want := number(&u, "spec", "replicas")
		if number(&u, "status", "observedGeneration") < u.GetGeneration() || u.GetKind() != DeploymentKind.Kind && (all < want || living > want) {
			return "", fmt.Errorf("%s %s has %d machines of %d, or has not seen its spec", u.GetKind(), u.GetName(), all, want)
		}
		fmt.Fprint(&state, u.GetName(), "=", want, " ")
	}
	made := p.Ledger(p.T)
	for _, m := range machines {
		if m.Deleting && !m.held() {
			return "", fmt.Errorf("%s is still deleting", m.Name)
		}
		if !slices.ContainsFunc(made, func(e Entry) bool { return e.Machine == m.Name }) {
			return "", fmt.Errorf("%s has no VM yet", m.Name)
		}
		fmt.Fprint(&state, m.Name, "=", m.Deleting, " ")
	}
	return state.String(), nil
}
