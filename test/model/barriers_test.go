package model

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/mutant"
	"github.com/nodeshed/nodeshed/test/referee"
)

// TestBarriers lays each ambush for the whole code, which must keep every rule.
func TestBarriers(t *testing.T) {
	for _, m := range mutant.All {
		t.Run(m.Platform+"/"+m.Barrier, func(t *testing.T) {
			t.Parallel()
			a := ambushFor(t, m)
			a.lay(t, *seed, func(t *testing.T, w *world) {
				w.uphold(t)
				want := v1.PhaseSucceeded
				if a.ends != "" {
					want = a.ends
				}
				if phase := w.removals.all()[0].Status.Phase; phase != want {
					t.Fatalf("it is %s, want %s\n%s", phase, want, w.story())
				}
			})
		})
	}
}

func ambushFor(t *testing.T, m mutant.Mutant) ambush {
	i := slices.IndexFunc(ambushes, func(a ambush) bool { return string(a.on) == m.Platform && a.barrier == m.Barrier })
	if i < 0 {
		t.Fatalf("there is no ambush for %s", m.Barrier)
	}
	return ambushes[i]
}

var firstBreach = regexp.MustCompile(`caught by (rule .*)`)

// TestMutants builds these tests once without each barrier, and has that build run TestAsAMutant.
func TestMutants(t *testing.T) {
	if !*mutants {
		t.Skip("it builds a mutant for each barrier; `make soak` runs it")
	}
	root := must(filepath.Abs("../.."))
	for _, m := range mutant.All {
		t.Run(m.Platform+"/"+m.Barrier, func(t *testing.T) {
			overlay, err := m.Overlay(root, t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			out, err := exec.Command("go", "test", "-overlay", overlay, "-vet=off", "-count=1", "-v", "-run", "^TestAsAMutant$", ".",
				"-without", m.Platform+"/"+m.Barrier, "-seed", fmt.Sprint(*seed)).CombinedOutput()
			caught := firstBreach.FindSubmatch(out)
			if err != nil || caught == nil {
				t.Fatalf("%v\n%s", err, out)
			}
			t.Logf("%s", caught[1])
		})
	}
}

func TestAsAMutant(t *testing.T) {
	if *without == "" {
		t.Skip("TestMutants runs it")
	}
	on, barrier, _ := strings.Cut(*without, "/")
	ambushFor(t, mutant.Mutant{Platform: on, Barrier: barrier}).lay(t, *seed, func(t *testing.T, w *world) {
		// A mutant that merely hangs shows nothing about exactness.
		breaches := slices.DeleteFunc(w.judge().Breaches, func(b referee.Breach) bool { return b.Rule == referee.NothingLeft })
		if len(breaches) == 0 || len(w.problems) > 0 {
			t.Fatalf("without %s, the referee finds %v, and the model %q:\n%s", barrier, breaches, w.problems, w.story())
		}
		t.Logf("caught by %s", breaches[0])
	})
}
