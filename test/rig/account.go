package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Account is the user that the shipped ServiceAccount is to an API server.
const Account = "system:serviceaccount:nodeshed:nodeshed"

// shippedAccess returns the namespace, the account, the roles and the bindings that `nodeshed install` applies.
func (s *Sandbox) shippedAccess() (objects []client.Object, err error) {
	printed := s.Nodeshed("install", "--dry-run", "-o", "yaml", fmt.Sprint("--own-nodes=", s.home != "management"))
	if printed.Code != 0 {
		return nil, fmt.Errorf("printing the manifests: %s", printed.Stderr)
	}
	for documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(printed.Stdout)); ; {
		var document runtime.RawExtension
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		obj, _, err := scheme.Codecs.UniversalDeserializer().Decode(document.Raw, nil, nil)
		if err != nil && !runtime.IsNotRegisteredError(err) {
			return nil, err
		}
		switch obj.(type) {
		case *corev1.Namespace, *corev1.ServiceAccount, *rbacv1.ClusterRole, *rbacv1.ClusterRoleBinding, *rbacv1.Role, *rbacv1.RoleBinding:
			objects = append(objects, obj.(client.Object))
		}
	}
}

// Client connects to one of the kubeconfig's contexts.
func (s *Sandbox) Client(context string) (client.Client, error) {
	cfg, err := s.Config(context)
	if err != nil {
		return nil, err
	}
	return client.New(cfg, client.Options{Scheme: s.Management.Scheme()})
}

// asAccount returns a kubeconfig that leads where this one does, as the shipped
// ServiceAccount, which it first sets up on the server that an operator's flags choose.
func (s *Sandbox) asAccount(kubeconfig string, args []string) (string, error) {
	file, err := clientcmd.LoadFromFile(kubeconfig)
	if err != nil {
		return "", err
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	server := flags.String("context", file.CurrentContext, "")
	if err := flags.Parse(args); err != nil {
		return "", err
	}
	if err := s.grantAccess(*server); err != nil {
		return "", fmt.Errorf("setting up the operator's account: %w", err)
	}
	return s.withToken(file, *server)
}

func (s *Sandbox) grantAccess(server string) error {
	s.granting.Lock()
	defer s.granting.Unlock()
	if slices.Contains(s.granted, server) {
		return nil
	}
	objects, err := s.shippedAccess()
	if err != nil {
		return err
	}
	// Tests run many operators, each with its lease in its own namespace, so the lease's Role holds in all.
	for _, obj := range slices.Clone(objects) {
		if role, ok := obj.(*rbacv1.Role); ok {
			name := metav1.ObjectMeta{Name: "test-" + role.Name}
			objects = append(objects, &rbacv1.ClusterRole{ObjectMeta: name, Rules: role.Rules}, &rbacv1.ClusterRoleBinding{ObjectMeta: name,
				RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name.Name}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: Account}}})
		}
	}
	api, err := s.Client(server)
	for i := 0; i < len(objects) && err == nil; i++ {
		err = client.IgnoreAlreadyExists(api.Create(context.Background(), objects[i]))
	}
	if err == nil {
		err = AwaitAccess(api, Account, authorizationv1.ResourceAttributes{Verb: "create", Group: "coordination.k8s.io", Resource: "leases"})
	}
	if err == nil {
		s.granted = append(s.granted, server)
	}
	return err
}

// AwaitAccess waits until the authorizer's cache has a binding that was just made.
func AwaitAccess(api client.Client, user string, to authorizationv1.ResourceAttributes) error {
	return wait.PollUntilContextTimeout(context.Background(), 50*time.Millisecond, Patience, true, func(ctx context.Context) (bool, error) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &to}}
		err := api.Create(ctx, review)
		return review.Status.Allowed, err
	})
}

// withToken writes a kubeconfig whose only credential is a token of the shipped ServiceAccount.
func (s *Sandbox) withToken(file *clientcmdapi.Config, server string) (string, error) {
	api, err := s.Client(server)
	if err != nil {
		return "", err
	}
	token := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(7 * 24 * 60 * 60))}}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "nodeshed", Name: "nodeshed"}}
	if err := api.SubResource("token").Create(context.Background(), account, token); err != nil {
		return "", err
	}
	file.CurrentContext = server
	for name := range file.AuthInfos {
		file.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: token.Status.Token}
	}
	out, err := os.CreateTemp(s.Dir, "account-*.kubeconfig")
	if err != nil {
		return "", err
	}
	return out.Name(), errors.Join(out.Close(), clientcmd.WriteToFile(*file, out.Name()))
}

// StartReplica runs what a pod of the installed Deployment would, with only the rights that
// the installation gave. Its listeners move to loopback.
func (s *Sandbox) StartReplica(server string, pod corev1.PodSpec) (*Operator, error) {
	file, err := clientcmd.LoadFromFile(s.Kubeconfig())
	if err != nil {
		return nil, err
	}
	if pod.ServiceAccountName != "nodeshed" || pod.Containers[0].Args[0] != "operator" {
		return nil, fmt.Errorf("the pod runs %q as %q", pod.Containers[0].Args, pod.ServiceAccountName)
	}
	kubeconfig, err := s.withToken(file, server)
	if err != nil {
		return nil, err
	}
	var args []string
	for _, arg := range pod.Containers[0].Args[1:] {
		args = append(args, regexp.MustCompile(`-listen=:\d+$`).ReplaceAllString(arg, "-listen=127.0.0.1:0"))
	}
	return s.startOperator(Binary("nodeshed"), kubeconfig, args)
}
