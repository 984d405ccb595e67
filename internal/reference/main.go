// Command reference writes the manual's two generated pages: the command line's
// from its cobra tree, and the API's from the CRDs. `make generate` runs it from the root.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/nodeshed/nodeshed/internal/cli"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "reference:", err)
		os.Exit(1)
	}
}

func run() error {
	crds, err := readCRDs(os.DirFS("internal/install/crds"))
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile("docs/reference/commands.md", []byte(commandPage(cli.Tree())), 0o644),
		os.WriteFile("docs/reference/api.md", []byte(apiPage(crds)), 0o644))
}
