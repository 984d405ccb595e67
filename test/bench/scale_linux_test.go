package bench

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/nodeshed/nodeshed/test/rig"
)

var tenthOnly = flag.Bool("tenth", false, "run the Scale benchmarks at a tenth of their size only, and judge nothing")

// cost is what some work took.
type cost struct {
	time time.Duration
	// memory is resident, in MiB.
	memory float64
}

func (c cost) String() string {
	return fmt.Sprintf("%v and %.0f MiB", c.time.Round(time.Millisecond), c.memory)
}

func medianCost(costs []cost) cost {
	times, memories := make([]time.Duration, len(costs)), make([]float64, len(costs))
	for i, c := range costs {
		times[i], memories[i] = c.time, c.memory
	}
	return cost{median(times), median(memories)}
}

// atBothSizes measures one tenth of the work and then ten tenths.
func atBothSizes[T any](b *testing.B, measure func(tenths int) T) (tenth, full T) {
	if tenth = measure(1); *tenthOnly {
		b.Skip("stopped after a tenth of the size")
	}
	return tenth, measure(10)
}

func growsWithTheWork(b *testing.B, name string, tenth, full cost) {
	b.Helper()
	atMost(b, name+"-time-x-a-tenth", ratio(full.time, tenth.time), 10)
	atMost(b, name+"-memory-x-a-tenth", full.memory/tenth.memory, 10)
}

// ownSandbox keeps a benchmark's objects from weighing on any other.
func ownSandbox(b *testing.B, name, fields string) rig.Cluster {
	c := rig.Cluster{Name: name, Namespace: "default", Server: name, Sandbox: rig.Must(rig.Start("clusters: [{name: " + name + ", " + fields + "}]"))(b)}
	b.Cleanup(func() { c.Stop(b.Failed()) })
	c.Nodeshed("install", "--crds-only").Want(b, 0)
	return c
}

// memoryOf returns a figure of a process's status in MiB, such as VmRSS or its peak VmHWM. It is 0 once the process has ended.
func memoryOf(p *os.Process, figure string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid))
	_, rest, _ := bytes.Cut(status, []byte(figure+":"))
	var kiB float64
	_, _ = fmt.Sscan(string(rest), &kiB)
	return kiB / 1024
}

// timeCommand samples the peak itself, since the one that wait reports includes this process's.
func timeCommand(b *testing.B, c rig.Cluster, program string, args ...string) (cost, rig.Result) {
	b.Helper()
	began := time.Now()
	command, done := c.Launch(c.Kubeconfig(), "", program, args...), make(chan rig.Result)
	go func() { done <- command.Result() }()
	var peak float64
	for tick := time.Tick(5 * time.Millisecond); ; {
		select {
		case result := <-done:
			return cost{time.Since(began), peak}, result.Want(b, 0)
		case <-tick:
			peak = max(peak, memoryOf(command.Process, "VmHWM"))
		}
	}
}
