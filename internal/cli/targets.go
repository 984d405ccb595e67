package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeshed/nodeshed/internal/request"
)

// targetFlags are the ways to name machines, besides arguments.
type targetFlags struct {
	file, selector string
}

func (t *targetFlags) bind(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&t.file, "from-file", "f", "", "Read names from this file, or - for standard input")
	cmd.Flags().StringVarP(&t.selector, "selector", "l", "", "Take the machines whose Nodes have these labels; needs --cluster")
}

// choose checks the command line first, and then finds the machines that it names.
func (a *app) choose(cmd *cobra.Command, t targetFlags, args []string) (*request.Session, *request.Selection, error) {
	find, err := a.finder(cmd, t, args)
	if err != nil {
		return nil, nil, err
	}
	s, err := a.session()
	if err != nil {
		return nil, nil, err
	}
	sel, err := find(cmd.Context(), s)
	return s, sel, err
}

func (a *app) finder(cmd *cobra.Command, t targetFlags, args []string) (func(context.Context, *request.Session) (*request.Selection, error), error) {
	if cmd.Flags().Changed("selector") {
		selector, err := labels.Parse(t.selector)
		switch {
		case err != nil:
			return nil, usage("--selector: %v", err)
		case selector.Empty():
			return nil, usage("--selector is empty, which would take every machine")
		case tidy(a.cluster) == "":
			return nil, usage("--selector needs --cluster")
		case len(args) > 0 || t.file != "":
			return nil, usage("give names or --selector, not both")
		}
		return func(ctx context.Context, s *request.Session) (*request.Selection, error) {
			return s.BySelector(ctx, selector)
		}, nil
	}

	if t.file != "" {
		source := a.in
		if t.file != "-" {
			file, err := os.Open(t.file)
			if err != nil {
				return nil, usage("--from-file: %v", err)
			}
			defer file.Close()
			source = file
		}
		listed, err := request.ReadNames(source)
		if err != nil {
			return nil, usage("--from-file %s: %v", t.file, err)
		}
		args = append(args, listed...)
	}
	names := request.SplitNames(args...)
	if len(names) == 0 {
		return nil, usage("name at least one node or machine; `nodeshed get machines` lists them")
	}
	return func(ctx context.Context, s *request.Session) (*request.Selection, error) { return s.ByName(ctx, names) }, nil
}
