// Package rig drives the built binaries against a sandbox, for the end-to-end
// tests and the benchmarks. It judges by the sandbox's ledger and audit logs.
package rig

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/record"
)

// Sandbox is a running nodeshed-sandbox.
type Sandbox struct {
	Dir        string
	Management client.WithWatch
	// OperatorEnv is added to each operator's environment.
	OperatorEnv []string

	// home is the context that nodeshed is connected to, and kubeconfig has it as the current one.
	home, kubeconfig string

	cmd      *exec.Cmd
	lifeline io.Closer
	control  struct{ URL, Token string }

	mu         sync.Mutex
	ledger     []Entry
	ledgerRead int

	// granted are the API servers that have the operator's account.
	granting sync.Mutex
	granted  []string
}

// Root is the repository's folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Binary is the path of a binary that make has built. NODESHED_BINARY names another build of the product.
func Binary(name string) string {
	if other := os.Getenv("NODESHED_BINARY"); other != "" && name == "nodeshed" {
		return other
	}
	return filepath.Join(Root(), "bin", name)
}

// Start brings a fleet up. It ends with this process, however that ends.
func Start(fleet string) (*Sandbox, error) {
	log.SetLogger(logr.Discard())
	dir, err := os.MkdirTemp("", "nodeshed-test-")
	if err != nil {
		return nil, err
	}
	file := filepath.Join(dir, "fleet.yaml")
	if err := os.WriteFile(file, []byte(fleet), 0o600); err != nil {
		return nil, err
	}
	s := &Sandbox{Dir: filepath.Join(dir, "sandbox"), home: "management", kubeconfig: filepath.Join(dir, "sandbox", "kubeconfig")}
	s.cmd = exec.Command(Binary("nodeshed-sandbox"), "--dir", s.Dir, "up", "--until-eof", file)
	s.cmd.Stderr = os.Stderr
	if s.lifeline, err = s.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := s.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := s.cmd.Start(); err != nil {
		return nil, fmt.Errorf("%w; `make test` builds the binaries first", err)
	}
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		return nil, fmt.Errorf("the sandbox did not start; see %s", s.Dir)
	}
	control, err := os.ReadFile(filepath.Join(s.Dir, "control.json"))
	if err != nil {
		return nil, err
	}
	scheme := kruntime.NewScheme()
	cfg, err := s.Config("management")
	if err = errors.Join(err, json.Unmarshal(control, &s.control), v1.AddToScheme(scheme), clientgoscheme.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	s.Management, err = client.NewWithWatch(cfg, client.Options{Scheme: scheme})
	return s, err
}

// Stop ends the sandbox, and keeps its logs if asked.
func (s *Sandbox) Stop(keep bool) {
	_ = s.lifeline.Close()
	_ = s.cmd.Wait()
	if keep {
		fmt.Fprintln(os.Stderr, "The sandbox's logs are in", filepath.Join(s.Dir, "logs"))
	} else {
		_ = os.RemoveAll(filepath.Dir(s.Dir))
	}
}

// Process is the sandbox's main process.
func (s *Sandbox) Process() *os.Process { return s.cmd.Process }

// Kubeconfig is the path of the sandbox's kubeconfig.
func (s *Sandbox) Kubeconfig() string { return s.kubeconfig }

// Config connects to one of the kubeconfig's contexts.
func (s *Sandbox) Config(context string) (*rest.Config, error) {
	cfg, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: s.Kubeconfig()},
		&clientcmd.ConfigOverrides{CurrentContext: context}).ClientConfig()
	if err != nil {
		return nil, err
	}
	cfg.QPS, cfg.UserAgent, cfg.WarningHandlerWithContext = -1, "test", rest.NoWarnings{}
	return cfg, nil
}

// Clients returns typed clients for a cluster.
func (s *Sandbox) Clients(t testing.TB, context string) kubernetes.Interface {
	t.Helper()
	cfg := Must(s.Config(context))(t)
	cfg.ContentType = kruntime.ContentTypeProtobuf
	return Must(kubernetes.NewForConfig(cfg))(t)
}

// Order gives the sandbox an order.
func (s *Sandbox) Order(t testing.TB, name, arg string) {
	t.Helper()
	Check(t, s.order(name, arg))
}

func (s *Sandbox) order(name, arg string) error {
	req, err := http.NewRequest(http.MethodPost, s.control.URL+"/"+name, strings.NewReader(arg))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+s.control.Token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	return errors.Join(err, Unless(resp.StatusCode == http.StatusOK, "sandbox %s: %s", name, answer))
}

// Entry is a line of the ledger.
type Entry = record.Entry

// Ledger returns all that has happened to VMs.
func (s *Sandbox) Ledger(t testing.TB) []Entry {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	for line := range bytes.Lines(Must(os.ReadFile(filepath.Join(s.Dir, "ledger.jsonl")))(t)[s.ledgerRead:]) {
		if bytes.HasSuffix(line, []byte("\n")) {
			var e Entry
			Check(t, json.Unmarshal(line, &e))
			s.ledger, s.ledgerRead = append(s.ledger, e), s.ledgerRead+len(line)
		}
	}
	return slices.Clone(s.ledger)
}

// Write is a line of an audit log.
type Write = record.Write

// Writes returns the writes to an API server whose audit lines contain some text.
func (s *Sandbox) Writes(t testing.TB, server, containing string) []Write {
	t.Helper()
	var writes []Write
	for line := range bytes.Lines(Must(os.ReadFile(filepath.Join(s.Dir, "logs", server+"-audit.jsonl")))(t)) {
		if bytes.HasSuffix(line, []byte("\n")) && bytes.Contains(line, []byte(containing)) {
			var w Write
			Check(t, json.Unmarshal(line, &w))
			if w.Changes() {
				writes = append(writes, w)
			}
		}
	}
	return writes
}
