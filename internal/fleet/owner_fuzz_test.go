package fleet

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func FuzzParseOwner(f *testing.F) {
	f.Add("remove-w-1-x7k2p", "0f1e2d3c-0000-4000-8000-123456789abc")
	f.Add("", "")
	f.Add("a/b", "c/d")
	f.Fuzz(func(t *testing.T, name, uid string) {
		owner := Owner{Name: name, UID: types.UID(uid)}
		got := ParseOwner(owner.String())
		// No object's name has a slash.
		if got.String() != owner.String() || !strings.Contains(name, "/") && got != owner {
			t.Errorf("%+v is read back as %+v", owner, got)
		}
		var pool Pool
		if pool.Hold(ParseOwner(strings.ReplaceAll(name, "/", ""))); len(pool.Holders) > 0 {
			t.Errorf("%q has no UID, and holds a pool", name)
		}
	})
}
