package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/input"
	"github.com/nodeshed/nodeshed/internal/request"
)

// targetFlags are the ways to name machines, besides arguments.
type targetFlags struct {
	files, selectors []string
}

func (t *targetFlags) bind(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&t.files, "from-file", "f", nil, "Read names from this file, or - for standard input")
	cmd.Flags().StringArrayVarP(&t.selectors, "selector", "l", nil, "Take the machines whose Nodes have these labels; needs --cluster")
}

// choose checks the command line first, and then finds the machines that it names.
func (a *app) choose(cmd *cobra.Command, t targetFlags, args []string) (*request.Session, *request.Selection, error) {
	find, err := a.finder(t, args)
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

func (a *app) finder(t targetFlags, args []string) (func(context.Context, *request.Session) (*request.Selection, error), error) {
	if len(t.selectors) > 0 {
		selector, err := labels.Parse(t.selectors[0])
		switch {
		case len(t.selectors) > 1: // kubectl keeps the last, which takes more machines than both
			return nil, usage("give --selector once, with commas between labels that must all match")
		case err != nil:
			return nil, usage("--selector: %v", err)
		case selector.Empty():
			return nil, usage("--selector is empty, which would take every machine")
		case normalize(a.cluster) == "":
			return nil, usage("--selector needs --cluster")
		case len(args) > 0 || len(t.files) > 0:
			return nil, usage("give names or --selector, not both")
		}
		return func(ctx context.Context, s *request.Session) (*request.Selection, error) {
			return s.BySelector(ctx, selector)
		}, nil
	}

	names, err := input.ArgumentNames(args)
	if err != nil {
		return nil, usage("the names: %v", err)
	}
	for _, path := range t.files {
		listed, err := a.readNames(path)
		if err != nil {
			return nil, usage("--from-file %q: %v", path, err)
		}
		names = input.SplitNames(append(names, listed...)...)
	}
	if len(names) == 0 {
		return nil, usage("name at least one node or machine; `nodeshed get machines` lists them")
	}
	return func(ctx context.Context, s *request.Session) (*request.Selection, error) { return s.ByName(ctx, names) }, nil
}

func (a *app) readNames(path string) ([]string, error) {
	if path == "-" {
		return input.ReadNames(a.in)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return input.ReadNames(file)
}

func (a *app) findRemoval(ctx context.Context, name string) (*request.Session, *v1.NodeRemoval, error) {
	s, err := a.session()
	if err != nil {
		return nil, nil, err
	}
	removal, err := s.Removal(ctx, normalize(name))
	return s, removal, err
}

func (a *app) findPool(ctx context.Context, name string) (*request.Session, *fleet.Cluster, *fleet.Pool, error) {
	s, err := a.session()
	if err != nil {
		return nil, nil, nil, err
	}
	cluster, pool, err := s.Pool(ctx, normalize(name))
	return s, cluster, pool, err
}
