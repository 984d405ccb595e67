package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/text"
)

// completionTimeout keeps a cluster that does not answer from hanging a shell.
const completionTimeout = 5 * time.Second

// names lists the live names of one kind, each with a description.
type names func(context.Context, *request.Session) ([]cobra.Completion, error)

// addCompletion reads what each command takes from its usage line, so a new command needs nothing here.
func (a *app) addCompletion(root *cobra.Command) {
	// These fail only for a flag that the command lacks.
	_ = root.RegisterFlagCompletionFunc("cluster", a.completeWith(clusterNames))
	_ = root.RegisterFlagCompletionFunc("namespace", a.completeWith(namespaceNames))
	_ = root.RegisterFlagCompletionFunc("context", a.completeContexts)
	for _, cmd := range root.Commands() {
		_ = cmd.RegisterFlagCompletionFunc("allow", completeChoices(v1.WaivableGuards()...))
		_ = cmd.RegisterFlagCompletionFunc("on-timeout", completeChoices(v1.OnTimeoutCancel, v1.OnTimeoutDeletePods, v1.OnTimeoutProceed))
		switch takes := append(strings.Fields(cmd.Use), "")[1]; {
		case cmd.Name() == "get":
			cmd.ValidArgsFunction, cmd.ValidArgs = a.completeGet(cmd.ValidArgs), nil
		case takes == "NAME...":
			cmd.ValidArgsFunction = a.completeArgs(nodeNames)
		case takes == "POOL":
			cmd.ValidArgsFunction = onlyFirst(a.completeWith(poolNames))
		case takes == "POOL...":
			cmd.ValidArgsFunction = a.completeArgs(poolNames)
		case strings.HasPrefix(takes, "ROTATION"):
			cmd.ValidArgsFunction = onlyFirst(a.completeWith(rotationNames(false)))
		case strings.HasPrefix(takes, "REMOVAL"):
			// Only status has a use for a finished one.
			cmd.ValidArgsFunction = onlyFirst(a.completeWith(recordNames(cmd.Name() == "status")))
		default:
			cmd.ValidArgsFunction = cobra.NoFileCompletions
		}
	}
}

func completeChoices[T ~string](choices ...T) cobra.CompletionFunc {
	return cobra.FixedCompletions(strings.Split(text.Join(choices), ", "), cobra.ShellCompDirectiveNoFileComp)
}

func onlyFirst(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
}

// completeWith offers nothing on an error: a message would land in the middle of the user's line.
func (a *app) completeWith(list names) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (found []cobra.Completion, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		s, err := a.session()
		if err == nil {
			found, err = list(ctx, s)
		}
		if err != nil {
			cobra.CompDebugln(err.Error(), false)
		}
		found = slices.DeleteFunc(found, func(c cobra.Completion) bool { return !strings.HasPrefix(c, typed) })
		slices.Sort(found)
		return slices.CompactFunc(found, func(a, b cobra.Completion) bool { return nameIn(a) == nameIn(b) }), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeArgs leaves out the names that are on the line already.
func (a *app) completeArgs(list names) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		found, directive := a.completeWith(list)(cmd, args, typed)
		return slices.DeleteFunc(found, func(c cobra.Completion) bool { return slices.Contains(args, nameIn(c)) }), directive
	}
}

func nameIn(c cobra.Completion) string {
	name, _, _ := strings.Cut(c, "\t")
	return name
}

func (a *app) completeGet(kinds []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return slices.DeleteFunc(slices.Clone(kinds), func(kind string) bool { return !strings.HasPrefix(kind, typed) }), cobra.ShellCompDirectiveNoFileComp
		}
		kind, known := kindNamed(args[0])
		if !known {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.completeArgs(kind.complete)(cmd, args[1:], typed)
	}
}

func (a *app) completeContexts(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	file, _ := a.kube.ToRawKubeConfigLoader().RawConfig() // no kubeconfig, no contexts
	return slices.Sorted(maps.Keys(file.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

// completion cleans text that comes from a cluster before it reaches a shell.
func completion(name, description string) cobra.Completion {
	return cobra.CompletionWithDesc(text.Plain(name), text.Plain(description))
}

// fromClusters asks only the management cluster, which is quick and needs no Secret.
func fromClusters(of func(*fleet.Cluster) []cobra.Completion) names {
	return func(ctx context.Context, s *request.Session) (found []cobra.Completion, err error) {
		clusters, err := s.Clusters(ctx)
		for _, c := range clusters {
			found = append(found, of(c)...)
		}
		return found, err
	}
}

var (
	clusterNames   = fromClusters(func(c *fleet.Cluster) []cobra.Completion { return []cobra.Completion{completion(c.Name, c.Platform)} })
	namespaceNames = fromClusters(func(c *fleet.Cluster) []cobra.Completion { return []cobra.Completion{c.Namespace} })
	poolNames      = fromClusters(func(c *fleet.Cluster) (found []cobra.Completion) {
		for _, pool := range c.Pools {
			found = append(found, completion(pool.Name, "cluster "+c.Name))
		}
		return found
	})
	nodeNames = fromClusters(func(c *fleet.Cluster) (found []cobra.Completion) {
		for _, m := range c.Machines {
			found = append(found, completion(cmp.Or(m.Node, m.Name), strings.TrimSuffix(c.Name+"/"+m.Pool, "/")))
		}
		return found
	})
)

func removalNames(ended bool) names {
	return func(ctx context.Context, s *request.Session) (found []cobra.Completion, err error) {
		list := s.UnfinishedRemovals
		if ended {
			list = s.Removals
		}
		removals, err := list(ctx, s.Namespace)
		for i := range removals {
			r := &removals[i]
			found = append(found, completion(r.Name, string(cmp.Or(r.Status.Phase, v1.PhasePending))))
		}
		return found, err
	}
}

func rotationNames(ended bool) names {
	return func(ctx context.Context, s *request.Session) (found []cobra.Completion, err error) {
		rotations, err := s.VisibleRotations(ctx, s.Namespace)
		for i := range rotations {
			if r := &rotations[i]; ended || !r.Status.Phase.Finished() {
				found = append(found, completion(r.Name, string(cmp.Or(r.Status.Phase, v1.PhasePending))))
			}
		}
		return found, err
	}
}

func recordNames(ended bool) names {
	return func(ctx context.Context, s *request.Session) ([]cobra.Completion, error) {
		removals, err := removalNames(ended)(ctx, s)
		rotations, rotationsErr := rotationNames(ended)(ctx, s)
		return append(removals, rotations...), cmp.Or(err, rotationsErr)
	}
}
