package longhorn

import (
	"strings"
	"testing"
	"time"
)

func TestAVolumeSurvivesOnlyIfEachRebuildEnds(t *testing.T) {
	// Each step is 6 s, and has the nodes that run an instance manager.
	for steps, want := range map[string]string{
		"a abc":            " healthy",
		"abc bc bc bc c":   "healthy degraded degraded healthy degraded",
		"abc bc cd abcd":   "healthy degraded faulted faulted",
		"ab b b b bc bc b": "healthy degraded degraded degraded degraded degraded degraded",
	} {
		var v volumeStatus
		var got []string
		now := time.Now()
		for _, step := range strings.Fields(steps) {
			nodes := strings.Split(step, "")
			v.advance(nodes, nodes, now, 10*time.Second)
			got, now = append(got, v.Robustness), now.Add(6*time.Second)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", steps, got, want)
		}
	}
}
