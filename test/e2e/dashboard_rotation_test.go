package e2e

import (
	"testing"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func (b board) rotation(t *testing.T) {
	p := b.NewPool(t, 2)
	p.Run("drain", p.M[1].Node, "--yes", "--reason", "<b>new disk</b>").Want(t, 0)
	a := p.Apps()
	a.Deployment("web", 1, inPool(p))
	a.Budget("web", "web", "min 1")
	page := b.open(t)
	page.See(rowOf(p.M[1])+" .trail", "drained by", "<b>new disk</b>")
	p.Run("uncordon", p.M[1].Node).Want(t, 0)

	page.Click("#pool-" + p.Name + " .rotate")
	page.See("#plan-machines", "batch 1, new first", "batch 2, new first")
	page.Type("[name=max-surge]", "200%")
	page.See("#dialog-footer", "Extra machines:")
	page.Eval(`(field => { field.value = "100%"; field.dispatchEvent(new Event("input", {bubbles: true})) })(document.querySelector("[name=max-surge]"))`)
	page.See("#plan-sizes", "up to 2 extra machines")
	look(page, "rotate")
	confirm(page, "Rotate 2 machines")
	page.Click("#rotating a")
	page.See(".blocker", a.NS+"/web", "Its removal")
	page.See("#rotated", p.M[0].Node, p.M[1].Node, "Removing")
	look(page, "rotation")
	page.Click("#title" + named("Pause"))
	page.See("dialog form", "The batch that is under way runs to its end")
	look(page, "pause")
	confirm(page, "The batch that is under way runs to its end")
	page.Click("#title" + named("Resume"))
	page.See("dialog form", "It goes on")
	look(page, "resume")
	confirm(page)
	a.DropBudget("web")
	page.See("#rotated", "2 of 2 machines done")
	page.See("#title", "Succeeded")
	expectRotated(p, p.M...)

	p.TakeStock()
	usable := p.WatchUsable()
	page.Go(b.path)
	page.Click(rowOf(p.M[0]) + " [data-menu]")
	page.Click("#menu" + named("Replace"))
	page.Choose("[name=new-first]", "true")
	confirm(page, "The pool grows first", "batch 1, new first")
	page.See(rowOf(p.M[0]) + "[data-state=Deleted]")
	page.Until(`!document.getElementById("rotating")`)
	expectRotated(p, p.M[0])
	rig.Equal(t, "the fewest usable nodes", usable(), 2)
}

func (b board) cancelledRotation(t *testing.T) {
	a := blocked(t, b.Cluster)
	r := a.BeginRotation("rotate", a.Name)
	page := b.open(t)
	page.Go("/rotations/" + b.Namespace + "/" + r.Name)
	page.See(".blocker", a.NS+"/web")
	page.Click("#title" + named("Cancel rotation"))
	extra := r.Await("its new machine", func(s v1.NodeRotationStatus) bool { return len(s.Pools[0].Extra) == 1 }).Pools[0].Extra[0]
	page.See("#taken-back", extra.Node)
	page.See("#confirm.destroy", "Cancel rotation")
	look(page, "cancel-rotation")
	confirm(page)
	page.See("#title", "Cancelled")
	look(page, "cancelled-rotation")
	rig.Equal(t, "the size, and whether the old node is usable", []any{a.Size(), rig.Usable(a.Node(a.M[0]))}, []any{len(a.M), true})
}
