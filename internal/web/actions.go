package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/request"
)

// action is a button that opens a dialog, by posting its fields to its URL. If why is set, it is disabled for that reason.
type action struct {
	label, hint string
	url, fields string
	why         string
}

// unwaivableRefusal says which guard forbids a removal for good. One that can be waived is left to the plan dialog.
func unwaivableRefusal(in plan.Input, spec v1.NodeRemovalSpec, machines ...*fleet.Machine) string {
	in.Spec, in.Targets = &spec, machines
	return firstUnwaivable(plan.Refusals(in))
}

func firstUnwaivable(refusals []v1.Refusal) string {
	if i := slices.IndexFunc(refusals, func(r v1.Refusal) bool { return !r.Waivable }); i >= 0 {
		return refusals[i].Message
	}
	return ""
}

func selectionOf(view *clusterView, form url.Values) (*request.Selection, error) {
	var uids []types.UID
	for _, uid := range form["machine"] {
		uids = append(uids, types.UID(uid))
	}
	return request.ByUID(view.Cluster, uids)
}

// actions lists what can be done with some machines: for a row's menu, or for the selection.
func (s *server) actions(ctx context.Context, r *http.Request) (answer, error) {
	view, err := s.readClusterView(ctx, r, true)
	if err != nil {
		return answer{problemNote(err), err}, nil
	}
	// The page cannot tell a machine that is gone from one that its filter hides.
	if gone := slices.DeleteFunc(slices.Clone(r.PostForm["machine"]), func(uid string) bool { return view.Cluster.Machine(types.UID(uid)) != nil }); len(gone) > 0 {
		return answer{body: goneNote(gone)}, nil
	}
	sel, err := selectionOf(view, r.PostForm)
	if err != nil {
		return answer{problemNote(err), err}, nil
	}
	off := s.cannotRequest(ctx, view)
	of := func(name, label, hint, why string) action {
		return action{label: label, hint: hint, url: view.url + "/plan", fields: url.Values{"action": {name}, "machine": r.PostForm["machine"]}.Encode(), why: why}
	}
	guarded := func(kind v1.Action) string {
		if kind == v1.ActionDrain && view.drainsByCommand() && !s.ReadOnly {
			return unwaivableRefusal(view.Input, v1.NodeRemovalSpec{Action: kind}, sel.Machines...)
		}
		spec := v1.NodeRemovalSpec{Action: kind}
		return cmp.Or(off, s.restrictedIn(ctx, view, spec, sel.Machines...), unwaivableRefusal(view.Input, spec, sel.Machines...))
	}
	all := []action{
		of(actionRemove, "Scale down", "Gone for good; the pool shrinks", guarded(v1.ActionRemove)),
		of(actionReplace, "Replace", "A new machine comes back", guarded(v1.ActionReplace)),
		of(actionDrain, "Drain", "The machine stays, emptied", guarded(v1.ActionDrain)),
		of(actionUncordon, "Uncordon", "It takes pods again", cmp.Or(s.forbidsUncordon(ctx, view.Cluster), cannotUncordon(view, sel))),
	}
	if r.PostForm.Has("menu") {
		all = append(all, action{label: "Details", hint: "Labels, taints and conditions", url: view.url + "/details", fields: all[0].fields})
	}
	return answer{body: actionList(all)}, nil
}

func cannotUncordon(view *clusterView, sel *request.Selection) string {
	nodes, err := request.NodesToUncordon(view.Input, sel.Machines)
	switch {
	case err != nil:
		return err.Error()
	case view.Workload == nil && slices.ContainsFunc(sel.Machines, func(m *fleet.Machine) bool { return m.Maintenance != nil }):
	case view.Workload == nil:
		return "the cluster's nodes are out of reach, and nodeshed has not drained these"
	case !slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return node.Spec.Unschedulable }):
		return "not cordoned"
	}
	return ""
}
