package model

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"testing"
	"time"
)

var (
	seed     = flag.Uint64("seed", 1, "the seed of each test, and of the campaign's first episode; 0 takes one from the clock")
	removals = flag.Int("removals", 50, "how many removals the campaign has accepted before it ends")
	stride   = flag.Uint64("stride", 1, "how far apart the campaign's seeds are; the number of kinds of episode keeps it to one kind")
	mutants  = flag.Bool("mutants", false, "build a mutant for each barrier, and see that its ambush catches it")
	without  = flag.String("without", "", "the barrier that this build lacks; -mutants sets it")
	full     = flag.Bool("full", false, "give every write a trial of its own, and not only a sample")
)

func TestMain(m *testing.M) {
	// A world is a few megabytes, so by default the collector would run several times for each.
	debug.SetGCPercent(1000)
	flag.Parse()
	if *seed == 0 {
		*seed = uint64(time.Now().Unix())
		fmt.Println("seed", *seed)
	}
	os.Exit(m.Run())
}
