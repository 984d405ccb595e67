package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/input"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/text"
)

// getOptions is one run of get.
type getOptions struct {
	*app
	session *request.Session
	names   []string
	output  format
	watch   bool
}

func (a *app) getCommand() *cobra.Command {
	g := &getOptions{app: a}
	cmd := &cobra.Command{
		Use:       "get clusters|pools|machines|removals|rotations [NAME...]",
		Short:     "List clusters, pools, machines, removals or rotations",
		Args:      cobra.MinimumNArgs(1),
		ValidArgs: []string{"clusters", "pools", "machines", "removals", "rotations"},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			kind, known := kindNamed(args[0])
			if !known {
				return usage("cannot get %q; give clusters, pools, machines, removals or rotations", args[0])
			}
			g.session, err = a.session()
			if err != nil {
				return err
			}
			g.names = input.SplitNames(strings.ToLower(strings.Join(args[1:], " ")))
			return kind.get(cmd.Context(), g)
		},
	}
	g.output.bind(cmd, formatWide, formatJSON, formatYAML, formatName)
	cmd.Flags().BoolVarP(&g.watch, "watch", "w", false, "Then print each row again as it changes")
	cmd.Flags().BoolP("all-namespaces", "A", true, "")
	_ = cmd.Flags().MarkHidden("all-namespaces") // the default, accepted out of habit
	return cmd
}

// getKind is one kind of thing that get lists.
type getKind struct {
	get      func(context.Context, *getOptions) error
	complete names
}

// kindNamed takes the singular too, and the words that kubectl has for the same things.
func kindNamed(typed string) (getKind, bool) {
	switch strings.TrimSuffix(normalize(typed), "s") {
	case "cluster":
		return getKind{clusterTable.get, clusterNames}, true
	case "pool":
		return getKind{poolTable.get, poolNames}, true
	case "machine", "node":
		return getKind{machineTable.get, nodeNames}, true
	case "removal", "noderemoval":
		return getKind{removalTable.get, removalNames(true)}, true
	case "rotation", "noderotation":
		return getKind{rotationTable.get, rotationNames(true)}, true
	}
	return getKind{}, false
}

// table is how one kind of item is read and shown.
type table[T any] struct {
	noun string
	read func(context.Context, *request.Session) ([]T, error)
	// names returns the scope in which an item's name is unique, its name, and any other names that it goes by.
	names func(T) []string
	// Columns after a "|" are for -o wide, up to any second one.
	header string
	row    func(T) []string
	// gone is what a watch shows of an item that has disappeared, if anything.
	gone func(T) T
}

func (t table[T]) get(ctx context.Context, g *getOptions) error {
	all, err := t.read(ctx, g.session)
	if err != nil {
		return err
	}
	var known []string
	for _, item := range all {
		known = append(known, t.names(item)[1:]...)
	}
	for _, name := range g.names {
		if !slices.Contains(known, name) {
			return fleet.BadInput("no %s is named %q%s", t.noun, name, fleet.Near(name, known))
		}
	}
	items := t.named(g, all)
	switch {
	case g.watch:
		return t.follow(ctx, g, items)
	case g.output.structured():
		return encode(g.app, g.output, struct {
			Items []T `json:"items"`
		}{append([]T{}, items...)})
	case len(items) == 0:
		g.err.Say("No %ss found.", t.noun)
		return nil
	}
	return t.printer(g)(items)
}

func (t table[T]) named(g *getOptions, items []T) []T {
	return slices.DeleteFunc(items, func(item T) bool {
		return len(g.names) > 0 && !slices.ContainsFunc(t.names(item)[1:], func(name string) bool { return slices.Contains(g.names, name) })
	})
}

// printer returns a function that prints items, under one header and in steady columns.
func (t table[T]) printer(g *getOptions) func([]T) error {
	parts := strings.Split(t.header+"|", "|")
	shown := func(cells []string) []string {
		if g.output == formatWide {
			return cells
		}
		return slices.Delete(cells, len(strings.Fields(parts[0])), len(strings.Fields(parts[0]+parts[1])))
	}
	header := shown(strings.Fields(strings.Join(parts, "")))
	w := printers.GetNewTabWriter(g.out)
	if g.output == "" || g.output == formatWide {
		fmt.Fprintln(w, strings.Join(header, "\t"))
	}
	return func(items []T) error {
		for _, item := range items {
			switch g.output {
			case formatName:
				g.out.Say("%s", t.names(item)[1])
			case formatYAML, formatJSON:
				if g.output == formatYAML {
					g.out.Say("---")
				}
				if err := encode(g.app, g.output, item); err != nil {
					return err
				}
			default:
				cells := shown(t.row(item))
				for i, cell := range cells {
					cells[i] = text.Plain(cell)
					if cell == "" {
						cells[i] = "-"
					}
				}
				fmt.Fprintln(w, strings.Join(cells, "\t"))
			}
		}
		return w.Flush()
	}
}

func (t table[T]) follow(ctx context.Context, g *getOptions, items []T) error {
	changes, show := g.changes(ctx), t.printer(g)
	g.session.Cached = true
	type shown struct {
		item T
		json string
	}
	last := map[string]shown{}
	for {
		var changed []T
		now := map[string]shown{}
		for _, item := range items {
			data, err := json.Marshal(item)
			if err != nil {
				return err
			}
			key := strings.Join(t.names(item)[:2], "/")
			now[key] = (shown{item, string(data)})
			if last[key].json != string(data) {
				changed = append(changed, item)
			}
		}
		for key, was := range last {
			if _, ok := now[key]; !ok && t.gone != nil {
				changed = append(changed, t.gone(was.item))
			}
		}
		if err := show(changed); err != nil {
			return err
		}
		last = now

		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changes:
		}
		all, err := t.read(ctx, g.session)
		if err != nil {
			return err
		}
		items = t.named(g, all)
	}
}

// changes signals whenever something that a listing shows may have changed.
func (g *getOptions) changes(ctx context.Context) <-chan struct{} {
	log.SetLogger(logr.Discard())
	changes := make(chan struct{}, 1)
	go func() {
		_ = g.session.WatchAll(ctx, strings.Fields(g.session.Namespace), func(fleet.Key) {
			select {
			case changes <- struct{}{}:
			default:
			}
		})
	}()
	return changes
}
