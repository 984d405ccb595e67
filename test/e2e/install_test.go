package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeshed/nodeshed/test/rig"
)

// TestInstallation has a sandbox of its own, since an uninstall would end every other scenario.
func TestInstallation(t *testing.T) {
	t.Parallel()
	s := rig.Must(rig.Start("clusters: [{name: solo, pools: [{name: solo-base, replicas: 1}]}]"))(t)
	t.Cleanup(func() { s.Stop(t.Failed()) })
	c := rig.Cluster{Sandbox: s, Name: "solo", Namespace: "default", Server: "solo"}
	// Only a workload cluster runs pods, so that is installed in; only the management cluster has machines to release.
	t.Run("install and upgrade", func(t *testing.T) { installAndUpgrade(t, c) })
	wantNothingForbidden(t, s)
	t.Run("doctor and the protection", func(t *testing.T) { aMissingCRD(t, c) })
	t.Run("uninstall", func(t *testing.T) { uninstallations(t, c) })
}

// ours lists what an installation has put on a server.
func ours(t *testing.T, s *rig.Sandbox, server string) []string {
	t.Helper()
	listed := s.Kubectl("", "--context", server, "get", "-A", "-o", "name",
		"crds,clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,deployments,pods,poddisruptionbudgets,services,leases,"+
			"validatingadmissionpolicies,validatingadmissionpolicybindings,mutatingadmissionpolicies,mutatingadmissionpolicybindings").Want(t, 0)
	return slices.DeleteFunc(strings.Fields(listed.Stdout), func(object string) bool {
		_, name, _ := strings.Cut(object, "/")
		return !strings.HasPrefix(name, "nodeshed") && !strings.HasSuffix(name, "s.nodeshed.io")
	})
}

func installAndUpgrade(t *testing.T, c rig.Cluster) {
	api := c.Clients(t, c.Server)
	nodeshed := func(args ...string) rig.Result { return c.Nodeshed(append(args, "--context", c.Server)...) }
	kubectl := func(stdin string, args ...string) rig.Result {
		return c.Kubectl(stdin, append(args, "--context", c.Server, "-n", "nodeshed")...)
	}
	deployment := func() *appsv1.Deployment {
		return rig.Must(api.AppsV1().Deployments("nodeshed").Get(t.Context(), "nodeshed", metav1.GetOptions{}))(t)
	}
	readyImages := func() (images []string) {
		for _, pod := range rig.Must(api.CoreV1().Pods("nodeshed").List(t.Context(), metav1.ListOptions{}))(t).Items {
			if rig.Ready(&pod) && pod.DeletionTimestamp == nil {
				images = append(images, pod.Spec.Containers[0].Image)
			}
		}
		return images
	}

	oneMessage(t, nodeshed("install"), 2, "no image is published", "--crds-only")
	oneMessage(t, nodeshed("install", "--image", "a", "--autoscaler-cluster", "default/solo"), 1, "Secret nodeshed/provider-tls")
	// This user may apply the CRDs, which come first, and nothing after them.
	kubectl(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: definer}, rules: [
		{apiGroups: [apiextensions.k8s.io], resources: ["*"], verbs: ["*"]}, {apiGroups: ["*"], resources: ["*"], verbs: [get, list]}]}`, "create", "-f", "-").Want(t, 0)
	kubectl("", "create", "clusterrolebinding", "definer", "--clusterrole=definer", "--user=definer").Want(t, 0)
	awaitAccess(t, c.Sandbox, c.Server, "definer", "get", "apps", "deployments", "")
	oneMessage(t, nodeshed("install", "--image", "a", "--as", "definer"), 1, "installing ClusterRole nodeshed", "nothing was changed")
	kubectl("", "create", "clusterrole", "nodeshed-viewer", "--verb=get", "--resource=pods").Want(t, 0)
	oneMessage(t, nodeshed("install", "--image", "a"), 1, "ClusterRole nodeshed-viewer", "someone else's")
	nodeshed("uninstall", "--yes").Want(t, 0, "ClusterRole nodeshed-viewer stays")
	kubectl("", "delete", "clusterrole", "nodeshed-viewer").Want(t, 0)
	leases := api.CoordinationV1().Leases("default")
	rig.Must(leases.Create(t.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "nodeshed"}, Spec: coordinationv1.LeaseSpec{
		HolderIdentity: new("laptop"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro())}}, metav1.CreateOptions{}))(t)
	oneMessage(t, nodeshed("install", "--image", "a"), 1, "the operator laptop holds the Lease default/nodeshed")
	rig.Check(t, leases.Delete(t.Context(), "nodeshed", metav1.DeleteOptions{}))
	rig.Equal(t, "installed by the failures", ours(t, c.Sandbox, c.Server), "[]")

	nodeshed("install", "--image", "a").Want(t, 0, "Deployment nodeshed/nodeshed installed", "The operator is ready")
	rig.Equal(t, "the ready pods' images", readyImages(), "[a a]")
	kubectl("", "run", "unhardened", "--image=a").Want(t, 1, `violates PodSecurity "restricted`)
	replica := rig.Must(c.StartReplica(c.Server, deployment().Spec.Template.Spec))(t)
	t.Cleanup(replica.Kill)
	replica.AwaitLog(t, "Starting workers")
	replica.Kill()
	oneMessage(t, nodeshed("install", "-n", "second"), 2, "installed in namespace nodeshed")

	kubectl("", "patch", "deployment", "nodeshed", "-p", `{"spec":{"template":{"spec":{"imagePullSecrets":[{"name":"mine"}]}}}}`).Want(t, 0)
	kubectl("", "patch", "deployment", "nodeshed", "--type=json", "-p", `[{"op":"add","path":"/spec/template/spec/containers/0/args/-","value":"-l=region notin (eu, \"#\")"}]`).Want(t, 0)
	tls := rig.NewAuthority(t)
	kubectl("", "create", "secret", "generic", "provider-tls", "--from-file="+tls.CA, "--from-file="+tls.Cert, "--from-file="+tls.Key).Want(t, 0)
	nodeshed("install", "--image", "b", "--autoscaler-cluster", "default/solo").Want(t, 0, "The operator is ready")
	rig.Equal(t, "the ready pods' images", readyImages(), "[b b]")
	upgraded := deployment()
	rig.Equal(t, "the user's own field", upgraded.Spec.Template.Spec.ImagePullSecrets, "[{mine}]")
	args := upgraded.Spec.Template.Spec.Containers[0].Args
	rig.Equal(t, "the user's own argument", args[len(args)-1], `-l=region notin (eu, "#")`)
	rig.Equal(t, "the provider's address", rig.Must(api.CoreV1().Services("nodeshed").Get(t.Context(), "nodeshed-provider", metav1.GetOptions{}))(t).Spec.ClusterIP, corev1.ClusterIPNone)
	nodeshed("install").Want(t, 0, "Keeping the image b")
	rig.Equal(t, "the generation after a repeat", deployment().Generation, upgraded.Generation)

	kubectl("", "patch", "deployment", "nodeshed", "-p", `{"spec":{"replicas":1,"template":{"spec":{"nodeSelector":{"`+rig.PoolLabel+`":"solo-base"},
		"containers":[{"name":"operator","resources":{"requests":{"memory":"1Gi"}}}]}}}}`).Want(t, 0)
	oneMessage(t, nodeshed("install", "--watch-namespaces", "fleet"), 2, "--watch-namespaces leaves out")
	nodeshed("install", "--watch-namespaces", "Default, fleet,default", "-l", "tier in (a, b)", "--gardener", "--protect-control-plane").Want(t, 0)
	nodeshed("install").Want(t, 0)
	tuned := deployment()
	pod := tuned.Spec.Template
	rig.Equal(t, "what the user has set", fmt.Sprint(*tuned.Spec.Replicas, " ", pod.Spec.NodeSelector[rig.PoolLabel], " ", pod.Spec.Containers[0].Resources.Requests.Memory()), "1 solo-base 1Gi")
	rig.Equal(t, "the share", pod.Spec.Containers[0].Args[4:8], "[--lease-name=nodeshed --namespace=default,fleet --selector=tier in (a, b) --gardener-internal]")
	rig.Equal(t, "the added selector stays beside it", strings.Contains(fmt.Sprint(pod.Spec.Containers[0].Args), "region"), false)
	rig.Equal(t, "the pod's label", pod.Labels["networking.resources.gardener.cloud/to-all-shoots-kube-apiserver-tcp-443"], "allowed")
	kubectl("", "get", "namespace", "nodeshed", "--show-labels").Want(t, 0, "access-target-apiserver=allowed", "enforce=restricted")
	kubectl("", "get", "validatingadmissionpolicies").Want(t, 0, "nodeshed-control-plane-pools")
	narrowed := rig.Must(c.StartReplica(c.Server, withoutProvider(pod.Spec)))(t)
	t.Cleanup(narrowed.Kill)
	narrowed.AwaitLog(t, "Starting workers")
	narrowed.Kill()
	kubectl("", "scale", "deployment", "nodeshed", "--replicas=2").Want(t, 0)
	nodeshed("install").Want(t, 0)

	kubectl("", "patch", "deployment", "nodeshed", "-p", `{"spec":{"template":{"metadata":{"annotations":{"sandbox.nodeshed.io/crash-loop":"yes"}}}}}`).Want(t, 0)
	nodeshed("install", "--autoscaler-cluster=", "--wait-timeout", "2s").Want(t, 5, "not ready yet")
	rig.Equal(t, "the pods that serve during a bad upgrade", readyImages(), "[b b]")
	kubectl("", "get", "service", "nodeshed-provider").Want(t, 1, "not found")

	nodeshed("uninstall").Want(t, 2, "give --yes")
	nodeshed("uninstall", "--yes", "--as", "definer").Want(t, 1, "deleting ValidatingAdmissionPolicy nodeshed-authors", "nothing was changed")
	kubectl("", "get", "noderemovals").Want(t, 0)
	nodeshed("uninstall", "--yes").Want(t, 0, "nodeshed is uninstalled")
	rig.Equal(t, "left after uninstall", ours(t, c.Sandbox, c.Server), "[]")

	// The namespace has stayed, with its level.
	helm := exec.Command("go", "-C", filepath.Join(rig.Root(), "tools", "helm"), "run", ".", "../../deploy/chart", "nodeshed", "image=c", "autoscaler.cluster=default/solo")
	kubectl("", "run", "unhardened", "--image=a").Want(t, 1, `violates PodSecurity "restricted`)
	kubectl(string(rig.Must(helm.Output())(t)), "apply", "--server-side", "--warnings-as-errors", "-f", "-").Want(t, 0)
	rig.Eventually(t, "the chart's pods", func() error { return rig.Unless(fmt.Sprint(readyImages()) == "[c c]", "ready are %v", readyImages()) })
}

// withoutProvider drops the arguments that name a mounted Secret.
func withoutProvider(pod corev1.PodSpec) corev1.PodSpec {
	pod = *pod.DeepCopy()
	pod.Containers[0].Args = slices.DeleteFunc(pod.Containers[0].Args, func(arg string) bool { return strings.HasPrefix(arg, "--autoscaler-") })
	return pod
}
