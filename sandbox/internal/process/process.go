// Package process runs the sandbox's components as copies of its own binary.
// Kubernetes components keep global flags and metrics, so each needs a process.
package process

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
)

// Verb is the first argument of a component's process.
const Verb = "component"

// Group owns the processes of one sandbox.
type Group struct {
	logDir string
	failed func(error)

	mu       sync.Mutex
	stopped  bool
	children map[name]*child
	running  sync.WaitGroup
}

type name struct{ cluster, component string }

type child struct {
	*os.Process
	args []string
	// dismissed is set before a kill that is no failure.
	dismissed atomic.Bool
	ended     chan struct{}
}

// NewGroup returns a group that calls failed when a process ends by itself.
func NewGroup(logDir string, failed func(error)) *Group {
	return &Group{logDir: logDir, failed: failed, children: map[name]*child{}}
}

// Start runs a component, with its output in a log file named after it and its cluster.
func (g *Group) Start(cluster, component string, args ...string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.start(name{cluster, component}, args)
}

// Restart kills a component with no warning, and starts it again.
func (g *Group) Restart(cluster, component string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	n := name{cluster, component}
	c := g.children[n]
	if c == nil {
		return fmt.Errorf("%s of %s has not started", component, cluster)
	}
	c.dismissed.Store(true)
	_ = c.Kill()
	<-c.ended
	return g.start(n, c.args)
}

func (g *Group) start(n name, args []string) error {
	if g.stopped {
		return fmt.Errorf("starting %s: the sandbox is stopping", n.component)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(g.logDir, n.cluster+"-"+n.component+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(self, append([]string{Verb, n.component}, args...)...)
	cmd.Stdout, cmd.Stderr = log, log
	// Nothing of the user's environment, so that no component finds their kubeconfig.
	cmd.Env = []string{"HOME=" + g.logDir, "GOGC=400"}
	// A group of its own keeps Ctrl-C from looking like a crash.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := cmd.StdinPipe(); err != nil { // see ExitWithParent
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting %s: %w", n.component, err)
	}
	c := &child{Process: cmd.Process, args: args, ended: make(chan struct{})}
	g.children[n] = c
	g.running.Go(func() {
		_ = cmd.Wait()
		close(c.ended)
		if !c.dismissed.Load() {
			g.failed(fmt.Errorf("%s of %s ended (%s); see %s", n.component, n.cluster, cmd.ProcessState, log.Name()))
		}
	})
	return nil
}

// Stop kills every process and waits for it. None holds anything worth saving.
func (g *Group) Stop() {
	g.mu.Lock()
	g.stopped = true
	for _, c := range g.children {
		_ = c.Kill()
	}
	g.mu.Unlock()
	g.running.Wait()
}

// ExitWithParent ends this process when its standard input closes, which the
// kernel does however the parent dies.
func ExitWithParent() {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
}
