package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nodeshed/nodeshed/test/rig"
)

// A pattern that matches nothing is no error to go test, so a renamed scenario would drop out of `make test` unseen.
func TestEveryCoreScenarioExists(t *testing.T) {
	var source string
	for _, file := range rig.Must(filepath.Glob("*_test.go"))(t) {
		source += string(rig.Must(os.ReadFile(file))(t))
	}
	for _, name := range regexp.MustCompile(`\^(\w+)\$`).FindAllStringSubmatch(string(rig.Must(os.ReadFile("core.txt"))(t)), -1) {
		if !strings.Contains(source, "func "+name[1]+"(") && !strings.Contains(source, `"`+strings.ReplaceAll(name[1], "_", " ")+`"`) {
			t.Errorf("core.txt names %s, and no scenario has that name", name[1])
		}
	}
}
