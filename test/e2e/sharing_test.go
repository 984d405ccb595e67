package e2e

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/test/rig"
)

func TestRemovalsThatWaitForOnePoolShareItsNextCommit(t *testing.T) {
	t.Parallel()
	p, via := isolated().NewPool(t, 5), rig.Must(sandbox.NewProxy())(t)
	operator := operate(t, p.Cluster, via.Kubeconfig)
	p.Mark(p.M[0])
	reached, released := make(chan struct{}), make(chan struct{})
	reach, release := sync.OnceFunc(func() { close(reached) }), sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	var decrements atomic.Int32
	via.Inject(func(r rig.Request) bool {
		if r.Method == http.MethodDelete && strings.HasSuffix(r.Path, "/machines/"+p.M[1].Name) {
			reach()
			<-released
		}
		if r.Method != http.MethodPatch || !strings.Contains(r.Path, "/machinedeployments/") || !strings.Contains(r.Body, "nodeshed.io/lowered") {
			return false
		}
		answer := r.Send()
		if answer.Code == http.StatusOK && strings.Contains(r.Body, `/replicas"`) {
			decrements.Add(1)
		}
		r.Answer(answer)
		return true
	})

	first := p.ApplyRemoval(t, rig.Targets(p.M[1]))
	await(t, reached)
	host := p.ApplyRemoval(t, rig.Targets(p.M[2]))
	host.Says("waiting for removal " + first.Name)
	guest, cancelled := p.ApplyRemoval(t, rig.Targets(p.M[3])), p.ApplyRemoval(t, rig.Targets(p.M[4]))
	for _, r := range []*rig.Removal{guest, cancelled} {
		r.Says("goes in one commit with removal " + host.Name)
	}
	p.Run("cancel", cancelled.Name).Want(t, 0)
	cancelled.End(v1.PhaseCancelled)
	release()

	for _, r := range []*rig.Removal{first, host, guest} {
		r.End(v1.PhaseSucceeded)
	}
	p.Expect(rig.Removed(p.M[1:4]...))
	rig.Equal(t, "the writes that lowered the size", decrements.Load(), 2)
	operator.AwaitLog(t, `"verb":"DELETE","object":"namespaces/`+p.Namespace+`/machines/`+p.M[3].Name)
	rig.Eventually(t, "the records to be labelled", func() error {
		left := p.Kubectl("", "-n", p.Namespace, "get", "noderemovals", "-l", "!"+v1.LabelFinished, "-o", "name").Want(t, 0).Stdout
		return rig.Unless(left == "", "these are not: %s", left)
	})
}
