package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func commandPage(root *cobra.Command) string {
	p := newPage("Command reference", "the commands in internal/cli")
	p.block("[Command-line conventions](command-line.md) explains names, prompts and exit codes.")
	commands := slices.DeleteFunc(slices.Clone(root.Commands()), func(c *cobra.Command) bool { return c.Hidden })
	var index [][]string
	for _, c := range commands {
		index = append(index, []string{fmt.Sprintf("[`%s`](#%[1]s)", c.Name()), prose(c.Short)})
	}
	p.table("Command | What it does", index)

	p.block("## Flags of every command")
	p.flags(root.PersistentFlags())
	var hidden []string
	root.PersistentFlags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			hidden = append(hidden, code("--"+f.Name))
		}
	})
	p.block("These work as in kubectl: %s.", strings.Join(hidden, ", "))

	for _, c := range commands {
		p.block("## %s", c.Name())
		p.block("```text\n%s %s\n```", root.Name(), c.Use)
		p.block("%s", prose(strings.TrimSpace(cmp.Or(c.Long, c.Short+"."))))
		if c.Example != "" {
			p.block("```sh%s\n```", strings.ReplaceAll("\n"+c.Example, "\n  ", "\n"))
		}
		p.flags(c.LocalFlags())
	}
	return p.String()
}

func (p *page) flags(flags *pflag.FlagSet) {
	var rows [][]string
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		name, help := "--"+f.Name, prose(f.Usage)
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		if f.NoOptDefVal == "" {
			name += " " + strings.NewReplacer("Slice", "", "Array", "").Replace(f.Value.Type())
		}
		if !slices.Contains([]string{"", "false", "[]", "0", "0s"}, f.DefValue) {
			help += " (default " + code(f.DefValue) + ")"
		}
		rows = append(rows, []string{code(name), help})
	})
	p.table("Flag | Meaning", rows)
}
