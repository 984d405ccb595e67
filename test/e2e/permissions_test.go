package e2e

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/nodeshed/nodeshed/test/rig"
)

// checkPermissions holds the shipped roles against all that the operators have asked for.
// Only a whole run that passed can show a permission to be unused.
func checkPermissions(passed bool) error {
	usage, err := rig.UsageIn(sandbox, older)
	if err != nil {
		return err
	}
	if usage.Forbidden.Len() > 0 {
		return fmt.Errorf("the operator was forbidden to %v; see internal/install/roles.yaml", usage.Forbidden.UnsortedList())
	}
	narrowed := slices.ContainsFunc([]string{"test.run", "test.skip", "test.list"}, func(name string) bool { return flag.Lookup(name).Value.String() != "" })
	if narrowed || !passed {
		return nil
	}
	unused, err := sandbox.Unused(usage)
	if err == nil && len(unused) > 0 {
		err = fmt.Errorf("the operator may %v, and no scenario made it; drop that from internal/install/roles.yaml, or add one", unused)
	}
	return err
}

// wantNothingForbidden is for a scenario with a sandbox of its own. It goes before an uninstall takes the running operator's role away.
func wantNothingForbidden(t *testing.T, s *rig.Sandbox) {
	t.Helper()
	rig.Equal(t, "forbidden to the operator", rig.Must(rig.UsageIn(s))(t).Forbidden.UnsortedList(), "[]")
}

func TestABareMachineSetIsDeleted(t *testing.T) {
	t.Parallel()
	p := plain.NewPool(t, 1, "kind: MachineSet")
	p.Run("delete-pool", p.Name, "--yes").Want(t, 0, "deleted pool "+p.Name)
	p.Expect(rig.Outcome{Gone: p.M, Size: -1 - len(p.M)})
}
