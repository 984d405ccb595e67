package rig

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeshed/nodeshed/internal/autoscaler/wire"
)

// Authority is a CA and one certificate of it, good for a client and for a server on loopback. The fields are paths.
type Authority struct{ CA, Cert, Key string }

// NewAuthority makes one.
func NewAuthority(t testing.TB) *Authority {
	t.Helper()
	dir := t.TempDir()
	write := func(name, kind string, der []byte) string {
		path := filepath.Join(dir, name)
		Check(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	caKey, key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t), Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	until := time.Now().Add(24 * time.Hour)
	ca := &x509.Certificate{Subject: pkix.Name{CommonName: Unique("ca")}, NotAfter: until, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "test"}, NotAfter: until, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}}
	return &Authority{
		CA:   write("ca.crt", "CERTIFICATE", Must(x509.CreateCertificate(rand.Reader, ca, ca, &caKey.PublicKey, caKey))(t)),
		Cert: write("tls.crt", "CERTIFICATE", Must(x509.CreateCertificate(rand.Reader, leaf, ca, &key.PublicKey, caKey))(t)),
		Key:  write("tls.key", "PRIVATE KEY", Must(x509.MarshalPKCS8PrivateKey(key))(t)),
	}
}

// Provider is a client of an operator's autoscaler provider.
type Provider struct {
	wire.CloudProviderClient
	Operator  *Operator
	address   string
	authority *Authority
}

// Serve runs an operator with a provider for the cluster, until the test ends. With an authority, it takes mutual TLS.
func (c Cluster) Serve(t testing.TB, kubeconfig string, a *Authority, flags ...string) *Provider {
	t.Helper()
	flags = append(flags, "-n", c.Namespace, "--leader-elect=false", "--autoscaler-listen=127.0.0.1:0", "--autoscaler-cluster="+c.Namespace+"/"+c.Name)
	if a != nil {
		flags = append(flags, "--autoscaler-tls-cert="+a.Cert, "--autoscaler-tls-key="+a.Key, "--autoscaler-client-ca="+a.CA)
	}
	o := Must(c.StartOperator(kubeconfig, flags...))(t)
	t.Cleanup(o.Kill)
	o.AwaitLog(t, `"mutualTLS"`)
	p := &Provider{Operator: o, authority: a, address: regexp.MustCompile(`autoscaler provider.*"address":"([^"]+)"`).FindStringSubmatch(o.Log(t))[1]}
	return p.As(t, a)
}

// ServeElected is Serve for one of several operators that share a lease. It does not wait for the election.
func (c Cluster) ServeElected(t testing.TB, a *Authority) *Provider {
	t.Helper()
	o := Must(c.StartOperator(c.Kubeconfig(), "-n", c.Namespace, "--autoscaler-listen=127.0.0.1:0", "--autoscaler-cluster="+c.Namespace+"/"+c.Name,
		"--autoscaler-tls-cert="+a.Cert, "--autoscaler-tls-key="+a.Key, "--autoscaler-client-ca="+a.CA))(t)
	t.Cleanup(o.Kill)
	o.AwaitLog(t, "acquire leader lease")
	listens := regexp.MustCompile(`"listen":"([^"]+)"`).FindStringSubmatch(o.Log(t))
	if listens == nil {
		t.Fatalf("it does not listen before it is elected:\n%s", o.Log(t))
	}
	return Provider{Operator: o, authority: a, address: listens[1]}.As(t, a)
}

// As connects again, showing the certificate of any authority, or none.
func (p Provider) As(t testing.TB, a *Authority) *Provider {
	t.Helper()
	creds := insecure.NewCredentials()
	if p.authority != nil {
		cfg := &tls.Config{RootCAs: x509.NewCertPool()}
		cfg.RootCAs.AppendCertsFromPEM(Must(os.ReadFile(p.authority.CA))(t))
		if a != nil {
			cert := Must(tls.LoadX509KeyPair(a.Cert, a.Key))(t)
			// Go would keep back a certificate whose CA the server does not list.
			cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil }
		}
		creds = credentials.NewTLS(cfg)
	}
	conn := Must(grpc.NewClient("passthrough:///"+p.address, grpc.WithTransportCredentials(creds), grpc.WithNoProxy()))(t)
	t.Cleanup(func() { _ = conn.Close() })
	p.CloudProviderClient = wire.NewCloudProviderClient(conn)
	return &p
}

// Offer gives a pool to the autoscaler, and waits until the provider has these bounds and can judge changes.
func (p *Provider) Offer(pool *Pool, lowest, highest int32) {
	t := pool.T
	t.Helper()
	pool.Run("policy", pool.Name, "--autoscale", fmt.Sprint("--min=", lowest), fmt.Sprint("--max=", highest)).Want(t, 0, "Autoscale:     yes")
	Eventually(t, "the provider to offer "+pool.Name, func() error {
		groups := Must(p.NodeGroups(t.Context(), &wire.Nothing{}))(t).GetGroups()
		for _, g := range groups {
			if g.GetId() == pool.Name && g.GetMinSize() == lowest && g.GetMaxSize() == highest {
				// More than any pool can give back, which it only finds out once it has reached the cluster.
				err := p.Decrease(pool, -100_000)
				return Unless(status.Code(err) == codes.FailedPrecondition, "it answers %v", err)
			}
		}
		return fmt.Errorf("it offers %v", groups)
	})
}

// Size is a pool's target size.
func (p *Provider) Size(pool *Pool) int32 {
	pool.T.Helper()
	return Must(p.NodeGroupTargetSize(pool.T.Context(), &wire.GroupQuery{Id: pool.Name}))(pool.T).GetSize()
}

// Instances lists a pool's instances.
func (p *Provider) Instances(pool *Pool) []*wire.Instance {
	pool.T.Helper()
	return Must(p.NodeGroupNodes(pool.T.Context(), &wire.GroupQuery{Id: pool.Name}))(pool.T).GetInstances()
}

// Increase calls NodeGroupIncreaseSize.
func (p *Provider) Increase(pool *Pool, delta int32) error {
	_, err := p.NodeGroupIncreaseSize(pool.T.Context(), &wire.SizeChange{Id: pool.Name, Delta: delta})
	return err
}

// Decrease calls NodeGroupDecreaseTargetSize.
func (p *Provider) Decrease(pool *Pool, delta int32) error {
	_, err := p.NodeGroupDecreaseTargetSize(pool.T.Context(), &wire.SizeChange{Id: pool.Name, Delta: delta})
	return err
}

// Delete calls NodeGroupDeleteNodes.
func (p *Provider) Delete(ctx context.Context, pool *Pool, nodes ...*wire.Node) error {
	_, err := p.NodeGroupDeleteNodes(ctx, &wire.Deletion{Id: pool.Name, Nodes: nodes})
	return err
}

// Named is how the autoscaler names a machine's node.
func (p *Pool) Named(m Machine) *wire.Node {
	p.T.Helper()
	return &wire.Node{Name: m.Node, ProviderId: p.Node(m).Spec.ProviderID}
}

// WantCode stops the test unless a call ended with this code, and fails it for each part that its message lacks.
func WantCode(t testing.TB, err error, code codes.Code, parts ...string) {
	t.Helper()
	if status.Code(err) != code {
		t.Fatalf("the call answered %v, want %s", err, code)
	}
	Contains(t, status.Convert(err).Message(), parts...)
}

// Autoscaler is a running cluster-autoscaler.
type Autoscaler struct{ *Operator }

// StartAutoscaler runs upstream's binary for a cluster, against the provider, until the test ends.
func (p *Provider) StartAutoscaler(t testing.TB, binary string, c Cluster, flags ...string) Autoscaler {
	t.Helper()
	dir := t.TempDir()
	kubeconfig, cloudConfig := filepath.Join(dir, "kubeconfig"), filepath.Join(dir, "cloud-config")
	file := Must(clientcmd.LoadFromFile(c.Kubeconfig()))(t)
	file.CurrentContext = c.Server
	Check(t, clientcmd.WriteToFile(*file, kubeconfig))
	settings := []string{"address: " + p.address, "grpc_timeout: 30s"}
	if a := p.authority; a != nil {
		settings = append(settings, "cacert: "+a.CA, "cert: "+a.Cert, "key: "+a.Key)
	}
	Check(t, os.WriteFile(cloudConfig, []byte(strings.Join(settings, "\n")), 0o600))

	log := Must(os.CreateTemp(filepath.Join(c.Dir, "logs"), c.Name+"-autoscaler-*.log"))(t)
	defer log.Close()
	a := Autoscaler{&Operator{log: log.Name(), Cmd: exec.Command(binary, append(flags,
		"--cloud-provider=externalgrpc", "--cloud-config="+cloudConfig, "--kubeconfig="+kubeconfig, "--address=127.0.0.1:0", "--leader-elect=false")...)}}
	a.Env, a.Stderr = []string{"HOME=" + dir}, log
	dieWithParent(a.Cmd)
	Check(t, a.Start())
	t.Cleanup(a.Kill)
	return a
}

// Chosen returns the nodes that it has logged as its choice to remove.
func (a Autoscaler) Chosen(t testing.TB) (nodes []string) {
	for _, match := range regexp.MustCompile(`Scale-down: removing (?:empty )?node "?([\w.-]+)`).FindAllStringSubmatch(a.Log(t), -1) {
		nodes = append(nodes, match[1])
	}
	return nodes
}
