package model

import (
	"flag"
	"os"
	"runtime/debug"
	"testing"
)

var (
	seed     = flag.Uint64("seed", 1, "the seed of each test, and of the campaign's first episode")
	removals = flag.Int("removals", 150, "how many removals the campaign has accepted before it ends")
	full     = flag.Bool("full", false, "give every write a trial of its own, and not only a sample")
)

func TestMain(m *testing.M) {
	// A world is a few megabytes, so by default the collector would run several times for each.
	debug.SetGCPercent(1000)
	os.Exit(m.Run())
}
