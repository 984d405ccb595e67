// Command nodeshed removes exactly the nodes you name from a Kubernetes machine pool.
package main

import (
	"os"

	"github.com/nodeshed/nodeshed/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[0], os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
