package rig

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Apps are the workloads of one test, in a namespace of their own. Their pods
// run only on nodes that the test has opened, which is how it places them.
type Apps struct {
	*Pool
	NS string
}

// Apps makes a namespace whose pods start on these machines.
func (p *Pool) Apps(on ...Machine) *Apps {
	p.T.Helper()
	a := &Apps{Pool: p, NS: Unique("ns")}
	Must(p.API.CoreV1().Namespaces().Create(context.Background(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: a.NS}}, metav1.CreateOptions{}))(p.T)
	a.Open(on...)
	return a
}

// Open lets the pods run on these machines too.
func (a *Apps) Open(machines ...Machine) {
	a.T.Helper()
	for _, m := range machines {
		a.PatchNode(m, fmt.Sprintf(`{"metadata":{"labels":{%q:"open"}}}`, a.NS))
	}
}

// Option changes a pod.
type Option func(*corev1.PodTemplateSpec)

// Sandboxed sets one of the sandbox's annotations, such as start-seconds.
func Sandboxed(key, value string) Option {
	return func(t *corev1.PodTemplateSpec) { t.Annotations["sandbox.nodeshed.io/"+key] = value }
}

// Labelled adds a label.
func Labelled(key, value string) Option {
	return func(t *corev1.PodTemplateSpec) { t.Labels[key] = value }
}

// Template returns the pod of the app with this name.
func (a *Apps) Template(name string, opts ...Option) corev1.PodTemplateSpec {
	t := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}, Annotations: map[string]string{}},
		Spec: corev1.PodSpec{
			NodeSelector: map[string]string{a.NS: "open"},
			Containers:   []corev1.Container{{Name: "main", Image: "sandbox.invalid/app"}},
		},
	}
	for _, opt := range opts {
		opt(&t)
	}
	return t
}

// Selector selects the app with this name.
func Selector(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

// Deployment creates one, and waits until its pods run.
func (a *Apps) Deployment(name string, replicas int32, opts ...Option) {
	a.T.Helper()
	Must(a.API.AppsV1().Deployments(a.NS).Create(context.Background(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: Selector(name), Template: a.Template(name, opts...)},
	}, metav1.CreateOptions{}))(a.T)
	a.AwaitRunning(name, int(replicas))
}

// StatefulSet creates one, and waits until its pods run.
func (a *Apps) StatefulSet(name string, replicas int32, opts ...Option) {
	a.T.Helper()
	Must(a.API.AppsV1().StatefulSets(a.NS).Create(context.Background(), &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.StatefulSetSpec{Replicas: &replicas, Selector: Selector(name), Template: a.Template(name, opts...),
			PodManagementPolicy: appsv1.ParallelPodManagement},
	}, metav1.CreateOptions{}))(a.T)
	a.AwaitRunning(name, int(replicas))
}

// DaemonSet creates one, and waits until so many of its pods run.
func (a *Apps) DaemonSet(name string, pods int, opts ...Option) {
	a.T.Helper()
	Must(a.API.AppsV1().DaemonSets(a.NS).Create(context.Background(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DaemonSetSpec{Selector: Selector(name), Template: a.Template(name, opts...)},
	}, metav1.CreateOptions{}))(a.T)
	a.AwaitRunning(name, pods)
}

// Pod creates a pod without a controller, and does not wait for it.
func (a *Apps) Pod(name string, opts ...Option) *corev1.Pod {
	a.T.Helper()
	t := a.Template(name, opts...)
	t.Name = name
	return Must(a.API.CoreV1().Pods(a.NS).Create(context.Background(), &corev1.Pod{ObjectMeta: t.ObjectMeta, Spec: t.Spec}, metav1.CreateOptions{}))(a.T)
}

// Pods lists an app's pods.
func (a *Apps) Pods(app string) []corev1.Pod {
	a.T.Helper()
	return Must(a.API.CoreV1().Pods(a.NS).List(context.Background(), metav1.ListOptions{LabelSelector: "app=" + app}))(a.T).Items
}

// AwaitRunning waits until exactly n pods of an app run.
func (a *Apps) AwaitRunning(app string, n int) {
	a.T.Helper()
	Eventually(a.T, "the pods of "+app, func() error {
		running := slices.DeleteFunc(a.Pods(app), func(p corev1.Pod) bool { return p.Status.Phase != corev1.PodRunning || p.DeletionTimestamp != nil })
		return Unless(len(running) == n, "%d of %d run", len(running), n)
	})
}

// Ready reports whether a pod serves.
func Ready(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Budget covers an app with a bound such as "min 1" or "max 25%", and waits until it is counted.
func (a *Apps) Budget(name, app, bound string, change ...func(*policyv1.PodDisruptionBudgetSpec)) {
	a.T.Helper()
	spec := policyv1.PodDisruptionBudgetSpec{Selector: Selector(app)}
	if kind, value, _ := strings.Cut(bound, " "); kind == "min" {
		spec.MinAvailable = new(intstr.Parse(value))
	} else {
		spec.MaxUnavailable = new(intstr.Parse(value))
	}
	for _, c := range change {
		c(&spec)
	}
	budgets := a.API.PolicyV1().PodDisruptionBudgets(a.NS)
	Must(budgets.Create(context.Background(), &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{}))(a.T)
	Eventually(a.T, "budget "+name+" to be counted", func() error {
		b := Must(budgets.Get(context.Background(), name, metav1.GetOptions{}))(a.T)
		ready := slices.DeleteFunc(a.Pods(app), func(p corev1.Pod) bool { return !Ready(&p) })
		return Unless(b.Status.ObservedGeneration > 0 && int(b.Status.CurrentHealthy) >= len(ready), "its status is %+v", b.Status)
	})
}

// DropBudget deletes a budget.
func (a *Apps) DropBudget(name string) {
	a.T.Helper()
	Check(a.T, a.API.PolicyV1().PodDisruptionBudgets(a.NS).Delete(context.Background(), name, metav1.DeleteOptions{}))
}

// Volume creates a claim with some of the sandbox's annotations, and returns the option that mounts it.
func (a *Apps) Volume(name string, annotations map[string]string) Option {
	a.T.Helper()
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations}, Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: new("sandbox"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	Must(a.API.CoreV1().PersistentVolumeClaims(a.NS).Create(context.Background(), claim, metav1.CreateOptions{}))(a.T)
	return func(t *corev1.PodTemplateSpec) {
		t.Spec.Volumes = append(t.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
		}})
		t.Spec.Containers[0].VolumeMounts = append(t.Spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
	}
}

// AwaitAttached waits until a machine's node has n volumes.
func (a *Apps) AwaitAttached(m Machine, n int) {
	a.T.Helper()
	Eventually(a.T, "volumes to attach", func() error {
		attached := a.Node(m).Status.VolumesAttached
		return Unless(len(attached) == n, "%d are attached", len(attached))
	})
}

// Requests returns the evictions, and the plain deletions, that nodeshed has sent for the namespace's pods.
func (a *Apps) Requests() (evictions, deletions []Write) {
	a.T.Helper()
	for _, w := range a.Writes(a.T, a.Server, a.NS) {
		switch {
		case !w.Ours() || w.ObjectRef.Resource != "pods":
		case w.ObjectRef.Subresource == "eviction":
			evictions = append(evictions, w)
		case w.Verb == "delete":
			deletions = append(deletions, w)
		}
	}
	return evictions, deletions
}

// Evicted returns the pods whose eviction by nodeshed succeeded, in order.
func (a *Apps) Evicted() (names []string) {
	a.T.Helper()
	evictions, _ := a.Requests()
	slices.SortStableFunc(evictions, func(x, y Write) int { return x.Time.Compare(y.Time) })
	for _, w := range evictions {
		if w.ResponseStatus.Code < 300 {
			names = append(names, w.ObjectRef.Name)
		}
	}
	return names
}

// WatchReady follows an app, and returns a function that gives the fewest ready pods that it has had.
func (a *Apps) WatchReady(app string) (fewest func() int) {
	a.T.Helper()
	pods := a.API.CoreV1().Pods(a.NS)
	list := Must(pods.List(a.T.Context(), metav1.ListOptions{LabelSelector: "app=" + app}))(a.T)
	w := Must(pods.Watch(a.T.Context(), metav1.ListOptions{LabelSelector: "app=" + app, ResourceVersion: list.ResourceVersion, TimeoutSeconds: new(watchSeconds)}))(a.T)
	return watchFewest(a.T, list, w, func(o runtime.Object) bool { return Ready(o.(*corev1.Pod)) })
}
