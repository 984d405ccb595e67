package cli

import (
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const pluginName = "kubectl nodeshed"

// asPlugin recognises the names under which kubectl runs a plugin, and asks one for completions.
func asPlugin(program string, args []string) (bool, []string) {
	switch strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe") {
	case "kubectl-nodeshed":
		return true, args
	case "kubectl_complete-nodeshed":
		return true, append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	return false, args
}

// quoted rewrites the commands that a text tells people to run, and leaves the product's name alone.
var quoted = strings.NewReplacer("`nodeshed ", "`"+pluginName+" ")

// renameHelp makes the help of a command tree speak of the plugin, which may be all that its user has.
func renameHelp(cmd *cobra.Command) {
	if !cmd.HasParent() {
		cmd.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: pluginName}
	}
	cmd.Long = quoted.Replace(cmd.Long)
	cmd.Example = strings.NewReplacer("  nodeshed ", "  "+pluginName+" ", "| nodeshed ", "| "+pluginName+" ").Replace(cmd.Example)
	cmd.Flags().VisitAll(func(f *pflag.Flag) { f.Usage = quoted.Replace(f.Usage) })
	for _, sub := range cmd.Commands() {
		renameHelp(sub)
	}
}

// renaming does the same for whole lines on their way out.
type renaming struct{ io.Writer }

func (r renaming) Write(line []byte) (int, error) {
	_, err := io.WriteString(r.Writer, quoted.Replace(string(line)))
	return len(line), err
}
