package cli

import (
	"context"
	"errors"
	"os"
	"strings"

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
	cmd.Flags().StringArrayVarP(&t.selectors, "selector", "l", nil, "Take the machines whose Nodes have these labels; on a management cluster it needs --cluster")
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
		selector, err := parseSelector(t.selectors)
		switch {
		case err != nil:
			return nil, err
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

func parseSelector(given []string) (labels.Selector, error) {
	switch selector, err := labels.Parse(given[0]); {
	case len(given) > 1: // kubectl keeps the last, which takes more machines than both
		return nil, usage("give --selector once, with commas between labels that must all match")
	case err != nil:
		return nil, usage("--selector: %v", err)
	case selector.Empty():
		return nil, usage("--selector is empty, which would take every machine")
	default:
		return selector, nil
	}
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

// findRecord returns a removal or a rotation. A name that fits both means the removal, as it did before there were rotations.
func (a *app) findRecord(ctx context.Context, name string) (*request.Session, *v1.NodeRemoval, *v1.NodeRotation, error) {
	s, err := a.session()
	if err != nil {
		return nil, nil, nil, err
	}
	removal, err := s.Removal(ctx, normalize(name))
	// An old removal of a machine must not hide the rotation that is about to take it.
	history := err == nil && removal.Status.Phase.Finished() && !strings.HasSuffix("/"+normalize(name), "/"+removal.Name)
	if !history && !errors.As(err, new(*fleet.InputError)) {
		return s, removal, nil, err
	}
	rotation, rotationErr := s.Rotation(ctx, normalize(name))
	if rotationErr != nil || (rotation != nil && (!history || !finished(rotation))) {
		return s, nil, rotation, rotationErr
	}
	return s, removal, nil, err
}

func (a *app) findPool(ctx context.Context, name string) (*request.Session, *fleet.Cluster, *fleet.Pool, error) {
	s, err := a.session()
	if err != nil {
		return nil, nil, nil, err
	}
	cluster, pool, err := s.Pool(ctx, normalize(name))
	return s, cluster, pool, err
}
