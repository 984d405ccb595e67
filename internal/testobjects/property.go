package testobjects

import (
	"flag"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// Check tests a property on the same cases in every run. To look further, pass -rapid.seed or -rapid.checks.
// It sets rapid's flags, so its tests must not be parallel.
func Check(t *testing.T, checks int, property func(*rapid.T)) {
	t.Helper()
	defaults := map[string]string{"rapid.seed": "1", "rapid.checks": strconv.Itoa(checks), "rapid.nofailfile": "true"}
	flag.Visit(func(given *flag.Flag) { delete(defaults, given.Name) })
	for name, value := range defaults {
		// Unlike flag.Set, this does not mark the flag as given.
		if err := flag.Lookup(name).Value.Set(value); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}
