package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeshed/nodeshed/test/rig"
)

func TestAKilledSandboxLeavesNoProcessAndOnlyUsedLoopback(t *testing.T) {
	t.Parallel()
	second := rig.Must(rig.Start("clusters: [{name: only}]"))(t)
	defer second.Stop(false)
	processes := func() (dirs []string) {
		for _, file := range rig.Must(filepath.Glob("/proc/[0-9]*/cmdline"))(t) {
			if cmdline, _ := os.ReadFile(file); bytes.Contains(cmdline, []byte(second.Dir)) {
				dirs = append(dirs, filepath.Dir(file))
			}
		}
		return dirs
	}
	if running := processes(); len(running) < 6 {
		t.Fatalf("found only %v of the sandbox's processes", running)
	}

	sockets := map[string]bool{}
	for _, dir := range processes() {
		for _, fd := range rig.Must(filepath.Glob(dir + "/fd/*"))(t) {
			link, _ := os.Readlink(fd)
			sockets[link] = true
		}
	}
	const listen, loopback = "0A", "0100007F:"
	listeners := 0
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table)
		for line := range strings.Lines(string(text)) {
			if f := strings.Fields(line); len(f) > 9 && f[3] == listen && sockets["socket:["+f[9]+"]"] {
				if listeners++; !strings.HasPrefix(f[1], loopback) {
					t.Errorf("it listens on %s", f[1])
				}
			}
		}
	}
	rig.Equal(t, "listeners were found", listeners > 0, true)

	rig.Check(t, second.Process().Kill())
	rig.Eventually(t, "every process to end", func() error { return rig.Unless(len(processes()) == 0, "%v still run", processes()) })
}
