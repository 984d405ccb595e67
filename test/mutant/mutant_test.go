package mutant

import (
	"slices"
	"testing"
)

// Building the mutants takes minutes, so this tells at once when the code has moved from under an edit.
func TestEveryEditFindsItsText(t *testing.T) {
	for _, m := range slices.Concat(All, Karpenter) {
		if _, err := m.Overlay("../..", t.TempDir()); err != nil {
			t.Errorf("%s without %s: %v", m.Platform, m.Barrier, err)
		}
	}
}
