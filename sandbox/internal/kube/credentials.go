package kube

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// User is one of the identities that every API server knows. All are
// administrators; they differ so that the audit log can tell them apart.
type User string

// The users.
const (
	Admin     User = "admin"                                    // the kubeconfig that people get
	Component User = "system:serviceaccount:sandbox:components" // the sandbox's own parts, left out of the audit log
	Secret    User = "secret"                                   // the clusters' kubeconfig Secrets
)

// Credentials are made anew for each sandbox and serve all its clusters.
type Credentials struct {
	Dir    string
	CA     []byte
	tokens map[User]string
}

// NewCredentials writes tls.crt, tls.key, sa.key and tokens.csv into dir.
func NewCredentials(dir string) (*Credentials, error) {
	crt, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, []string{"localhost"})
	if err != nil {
		return nil, err
	}
	accountKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, err
	}
	c := &Credentials{Dir: dir, CA: crt, tokens: map[User]string{}}
	var csv []byte
	for _, user := range []User{Admin, Component, Secret} {
		c.tokens[user] = rand.Text()
		csv = fmt.Appendf(csv, "%s,%s,%s,system:masters\n", c.tokens[user], user, user)
	}
	return c, errors.Join(
		os.WriteFile(c.path("tls.crt"), crt, 0o600),
		os.WriteFile(c.path("tls.key"), key, 0o600),
		os.WriteFile(c.path("sa.key"), accountKey, 0o600),
		os.WriteFile(c.path("tokens.csv"), csv, 0o600),
	)
}

func (c *Credentials) path(name string) string { return filepath.Join(c.Dir, name) }

// Kubeconfig returns a kubeconfig with a context for each named address.
func (c *Credentials) Kubeconfig(user User, current string, addresses map[string]string) clientcmdapi.Config {
	cfg := clientcmdapi.NewConfig()
	cfg.CurrentContext = current
	cfg.AuthInfos[string(user)] = &clientcmdapi.AuthInfo{Token: c.tokens[user]}
	for name, address := range addresses {
		cfg.Clusters[name] = &clientcmdapi.Cluster{Server: "https://" + address, CertificateAuthorityData: c.CA}
		cfg.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: string(user)}
	}
	return *cfg
}
