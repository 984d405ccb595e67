// Command nodeshed-sandbox runs a Kubernetes fleet on one machine, for demos, tests and benchmarks.
package main

import (
	"os"

	"github.com/nodeshed/nodeshed/sandbox/internal/cli"
)

func main() { os.Exit(cli.Main()) }
