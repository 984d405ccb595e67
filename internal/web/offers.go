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

// offer is a button that opens a dialog, by posting its fields to its URL. It is off if there is a why.
type offer struct {
	label, hint string
	url, fields string
	why         string
}

// barred says which guard forbids a removal for good. One that can be waived is left to the plan dialog.
func barred(in plan.Input, spec v1.NodeRemovalSpec, machines ...*fleet.Machine) string {
	in.Spec, in.Targets = &spec, machines
	return firmRefusal(plan.Refusals(in))
}

func firmRefusal(refusals []v1.Refusal) string {
	if i := slices.IndexFunc(refusals, func(r v1.Refusal) bool { return !r.Waivable }); i >= 0 {
		return refusals[i].Message
	}
	return ""
}

func selectionOf(sc *scene, form url.Values) (*request.Selection, error) {
	var uids []types.UID
	for _, uid := range form["machine"] {
		uids = append(uids, types.UID(uid))
	}
	return request.ByUID(sc.Cluster, uids)
}

// offers lists what can be done with some machines: for a row's menu, or for the selection.
func (s *server) offers(ctx context.Context, r *http.Request) (answer, error) {
	sc, err := s.readScene(ctx, r, true)
	if err != nil {
		return answer{problemNote(err), err}, nil
	}
	// The page cannot tell a machine that is gone from one that its filter hides.
	if gone := slices.DeleteFunc(slices.Clone(r.PostForm["machine"]), func(uid string) bool { return sc.Cluster.Machine(types.UID(uid)) != nil }); len(gone) > 0 {
		return answer{body: goneNote(gone)}, nil
	}
	sel, err := selectionOf(sc, r.PostForm)
	if err != nil {
		return answer{problemNote(err), err}, nil
	}
	off := s.cannotRequest(ctx, sc)
	of := func(action, label, hint, why string) offer {
		return offer{label: label, hint: hint, url: sc.url + "/plan", fields: url.Values{"action": {action}, "machine": r.PostForm["machine"]}.Encode(), why: why}
	}
	guarded := func(action v1.Action) string {
		return cmp.Or(off, barred(sc.Input, v1.NodeRemovalSpec{Action: action}, sel.Machines...))
	}
	all := []offer{
		of(actionRemove, "Scale down", "Gone for good; the pool shrinks", guarded(v1.ActionRemove)),
		of(actionReplace, "Replace", "A new machine comes back", guarded(v1.ActionReplace)),
		of(actionDrain, "Drain", "The machine stays, emptied", guarded(v1.ActionDrain)),
		of(actionUncordon, "Uncordon", "It takes pods again", cmp.Or(s.forbidsUncordon(ctx, sc.Cluster), cannotUncordon(sc, sel))),
	}
	if r.PostForm.Has("menu") {
		all = append(all, offer{label: "Details", hint: "Labels, taints and conditions", url: sc.url + "/details", fields: all[0].fields})
	}
	return answer{body: offerList(all)}, nil
}

func cannotUncordon(sc *scene, sel *request.Selection) string {
	if sc.Workload == nil {
		return "the cluster's nodes are out of reach"
	}
	nodes, err := request.NodesToUncordon(sc.Input, sel.Machines)
	switch {
	case err != nil:
		return err.Error()
	case !slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return node.Spec.Unschedulable }):
		return "not cordoned"
	}
	return ""
}
