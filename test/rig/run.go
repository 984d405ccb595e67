package rig

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// Result is what a command did.
type Result struct {
	Args           []string
	Code           int
	Stdout, Stderr string
}

// Output is both streams.
func (r Result) Output() string { return r.Stdout + r.Stderr }

// Want stops the test unless the command exited with this code, and fails it for each part that it did not print.
func (r Result) Want(t testing.TB, code int, parts ...string) Result {
	t.Helper()
	if r.Code != code {
		t.Fatalf("%q exited with %d, want %d:\n%s", r.Args, r.Code, code, r.Output())
	}
	Contains(t, r.Output(), parts...)
	return r
}

// Running is a command that has been started.
type Running struct {
	*exec.Cmd
	stdout, stderr buffer
	cancel         context.CancelFunc
	once           sync.Once
}

type buffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.String()
}

// env keeps the user's own kubeconfig and settings from a command.
func (s *Sandbox) env(kubeconfig string) []string {
	return []string{"KUBECONFIG=" + kubeconfig, "HOME=" + s.Dir, "GORACE=" + os.Getenv("GORACE")}
}

// Launch starts nodeshed or kubectl. It is killed if it outlasts two waits.
func (s *Sandbox) Launch(kubeconfig, stdin, program string, args ...string) *Running {
	return s.launchFor(2*Patience, kubeconfig, stdin, program, args...)
}

func (s *Sandbox) launchFor(limit time.Duration, kubeconfig, stdin, program string, args ...string) *Running {
	path := Binary(program)
	if program == "kubectl" {
		path = filepath.Join(s.Dir, "bin", program)
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	r := &Running{Cmd: exec.CommandContext(ctx, path, args...), cancel: cancel}
	r.Env = s.env(kubeconfig)
	r.Stdin, r.Stdout, r.Stderr = strings.NewReader(stdin), &r.stdout, &r.stderr
	dieWithParent(r.Cmd)
	if err := r.Start(); err != nil {
		_, _ = r.stderr.Write([]byte(err.Error()))
	}
	return r
}

// Printed is what the command has written to stdout so far.
func (r *Running) Printed() string { return r.stdout.String() }

// Progress is what the command has written to stderr so far.
func (r *Running) Progress() string { return r.stderr.String() }

// Result waits for the command to end.
func (r *Running) Result() Result {
	r.once.Do(func() { _ = r.Wait() })
	r.cancel()
	return Result{Args: r.Args[1:], Code: r.ProcessState.ExitCode(), Stdout: r.stdout.String(), Stderr: r.stderr.String()}
}

// Nodeshed runs the command line against the management cluster.
func (s *Sandbox) Nodeshed(args ...string) Result {
	return s.Launch(s.Kubeconfig(), "", "nodeshed", args...).Result()
}

// Kubectl runs kubectl.
func (s *Sandbox) Kubectl(stdin string, args ...string) Result {
	return s.Launch(s.Kubeconfig(), stdin, "kubectl", args...).Result()
}

// Operator is a running operator.
type Operator struct {
	*exec.Cmd
	log string
}

// StartOperator runs an operator under the shipped ServiceAccount, whoever the kubeconfig's user is. Its log is kept with the sandbox's.
func (s *Sandbox) StartOperator(kubeconfig string, args ...string) (*Operator, error) {
	return s.StartOperatorFrom(Binary("nodeshed"), kubeconfig, args...)
}

// StartOperatorFrom is StartOperator for another build.
func (s *Sandbox) StartOperatorFrom(binary, kubeconfig string, args ...string) (*Operator, error) {
	kubeconfig, err := s.asAccount(kubeconfig, args)
	if err != nil {
		return nil, err
	}
	return s.startOperator(binary, kubeconfig, args)
}

func (s *Sandbox) startOperator(binary, kubeconfig string, args []string) (*Operator, error) {
	log, err := os.CreateTemp(filepath.Join(s.Dir, "logs"), "operator-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	o := &Operator{Cmd: exec.Command(binary, append([]string{"operator"}, args...)...), log: log.Name()}
	o.Env, o.Stderr = append(s.env(kubeconfig), s.OperatorEnv...), log
	dieWithParent(o.Cmd)
	return o, o.Start()
}

// Kill ends the operator with no warning.
func (o *Operator) Kill() {
	_ = o.Process.Kill()
	_, _ = o.Process.Wait()
}

// Log is what the operator has logged.
func (o *Operator) Log(t testing.TB) string { return string(Must(os.ReadFile(o.log))(t)) }

// AwaitLog waits for some text in the log.
func (o *Operator) AwaitLog(t testing.TB, text string) {
	t.Helper()
	Eventually(t, "the operator to log "+text, func() error { return Unless(strings.Contains(o.Log(t), text), "it logged:\n%s", o.Log(t)) })
}
