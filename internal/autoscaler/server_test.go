package autoscaler

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func selfSigned(t *testing.T) (certFile, keyFile string) {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	cert, certErr := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key")
	if err := errors.Join(certErr, keyErr,
		os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600),
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600)); err != nil {
		t.Fatal(err)
	}
	return certFile, keyFile
}

// Check opens no socket.
func TestCheck(t *testing.T) {
	cert, key := selfSigned(t)
	_, otherKey := selfSigned(t)
	for name, c := range map[string]struct{ listen, cert, key, ca, says string }{
		"loopback":              {listen: "127.0.0.1:0"},
		"loopback in IPv6":      {listen: "[::1]:8086"},
		"loopback by name":      {listen: "localhost:8086"},
		"anywhere, with TLS":    {listen: ":8086", cert: cert, key: key, ca: cert},
		"no host":               {listen: ":8086", says: "needs mutual TLS"},
		"every address":         {listen: "0.0.0.0:8086", says: "needs mutual TLS"},
		"every address in IPv6": {listen: "[::]:8086", says: "needs mutual TLS"},
		"a name like localhost": {listen: "localhost.invalid:8086", says: "needs mutual TLS"},
		"only a port":           {listen: "8086", says: "HOST:PORT"},
		"a word for a port":     {listen: "127.0.0.1:grpc", says: "HOST:PORT"},
		"too high a port":       {listen: "127.0.0.1:80860", says: "HOST:PORT"},
		"TLS for one side":      {listen: ":8086", cert: cert, key: key, says: "all three"},
		"only a CA":             {listen: "127.0.0.1:0", ca: cert, says: "all three"},
		"another's key":         {listen: ":8086", cert: cert, key: otherKey, ca: cert, says: "the provider's certificate"},
		"a missing CA":          {listen: ":8086", cert: cert, key: key, ca: cert + ".absent", says: "the clients' CA"},
		"a key for a CA":        {listen: ":8086", cert: cert, key: key, ca: key, says: "holds no certificate"},
	} {
		o := Options{Listen: c.listen, CertFile: c.cert, KeyFile: c.key, ClientCAFile: c.ca, StaleAfter: time.Minute}
		if err := o.Check(); (err == nil) != (c.says == "") || !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("%s: got %v, want %q", name, err, c.says)
		}
	}
}
