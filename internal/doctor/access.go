package doctor

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/text"
)

// examineAccess checks, for each namespace, that the user may ask for a removal and that an operator would answer.
func (d Doctor) examineAccess(ctx context.Context, clusters []*fleet.Cluster) ([]Finding, error) {
	if missing := d.examineCRDs(ctx); missing != nil {
		if f := &missing[0]; f.Object == "" && len(clusters) == 1 && clusters[0].Access.Local {
			f.Note, f.Message, f.Remedies = true, "nodeshed is not installed, so a drain runs in the command's own process", nil
		}
		return missing, nil
	}
	var namespaces []string
	for _, c := range clusters {
		namespaces = append(namespaces, c.Namespace)
	}
	namespaces = slices.Compact(namespaces)
	found := make([][]Finding, len(namespaces))
	var group errgroup.Group
	group.SetLimit(64) // each may wait its full time for an operator that is not there
	for i, namespace := range namespaces {
		group.Go(func() (err error) {
			found[i], err = d.examineNamespace(ctx, namespace)
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(d.examineOtherCRDs(ctx), slices.Concat(found...)), err
}

func (d Doctor) examineNamespace(ctx context.Context, namespace string) ([]Finding, error) {
	var denied []string
	mayProbe, mayRemove := true, true
	for _, resource := range []schema.GroupResource{request.RemovalResource, request.PolicyResource} {
		for _, verb := range []string{"get", "watch", "create", "patch", "delete"} {
			allowed, err := d.Session.Can(ctx, verb, resource, namespace)
			if err != nil {
				return nil, fmt.Errorf("asking for your permissions: %w", err)
			}
			if !allowed {
				denied = append(denied, verb+" "+resource.Resource)
			}
			if !allowed && neededToRemove(verb, resource) {
				mayRemove, mayProbe = false, mayProbe && resource != request.RemovalResource
			}
		}
	}
	var findings []Finding
	if len(denied) > 0 {
		f := forbidden(fmt.Errorf("you may not %s", text.List(denied)))
		f.Namespace, f.Note = namespace, mayRemove
		if !mayProbe {
			f.Message += "; so whether an operator runs was not checked"
			return []Finding{f}, nil
		}
		findings = append(findings, f)
	}
	answered, err := d.Session.ProbeOperator(ctx, namespace)
	if err == nil && !answered {
		findings = append(findings, Finding{Check: CheckOperator, Namespace: namespace,
			Message:  fmt.Sprintf("no operator answered within %s, so no removal here goes on, and pools that one holds stay paused", request.TakeUpWithin),
			Remedies: manually("start one with `nodeshed operator`; if one runs, look at its log and at its -n")})
	}
	return findings, err
}

// neededToRemove is false for the rights that the role nodeshed-remover lacks on purpose.
func neededToRemove(verb string, resource schema.GroupResource) bool {
	return verb == "get" || verb == "watch" || resource == request.RemovalResource && verb != "delete"
}
