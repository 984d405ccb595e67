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
	children []*os.Process
	running  sync.WaitGroup
}

// NewGroup returns a group that calls failed when a process ends by itself.
func NewGroup(logDir string, failed func(error)) *Group {
	return &Group{logDir: logDir, failed: failed}
}

// Start runs a component, with its output in a log file named after it and its cluster.
func (g *Group) Start(cluster, component string, args ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(g.logDir, cluster+"-"+component+".log"))
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(self, append([]string{Verb, component}, args...)...)
	cmd.Stdout, cmd.Stderr = log, log
	// Nothing of the user's environment, so that no component finds their kubeconfig.
	cmd.Env = []string{"HOME=" + g.logDir, "GOGC=400"}
	// A group of its own keeps Ctrl-C from looking like a crash.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := cmd.StdinPipe(); err != nil { // see ExitWithParent
		return err
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopped {
		return fmt.Errorf("starting %s: the sandbox is stopping", component)
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting %s: %w", component, err)
	}
	g.children = append(g.children, cmd.Process)
	g.running.Go(func() {
		_ = cmd.Wait()
		g.failed(fmt.Errorf("%s of %s ended (%s); see %s", component, cluster, cmd.ProcessState, log.Name()))
	})
	return nil
}

// Stop kills every process and waits for it. None holds anything worth saving.
func (g *Group) Stop() {
	g.mu.Lock()
	g.stopped = true
	for _, child := range g.children {
		_ = child.Kill()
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
