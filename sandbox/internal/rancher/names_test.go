package rancher

import (
	"strings"
	"testing"
)

func TestLongNamesAreShortened(t *testing.T) {
	a := func(n int) string { return strings.Repeat("a", n) }
	for _, tc := range []struct {
		cluster, pool, kept string
		digits              int
	}{
		{a(58), "pool", a(58) + "-pool", 0},
		{a(59), "pool", a(57) + "-", 5},
		{a(56), "workers", a(56) + "-", 6},
	} {
		want := tc.kept + digest(tc.cluster + "-" + tc.pool)[:tc.digits]
		if got := joinName(tc.cluster, tc.pool); got != want || len(got) != 63 {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
