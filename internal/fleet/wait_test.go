package fleet

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

func TestABlockerHasItsRemediesAsDataAndAsASentence(t *testing.T) {
	b := Wait{For: "it is down", Remedies: v1.Remedies{ByWaiting("wait"), {}, ByReplacing("to be sure, ", "m")}}.Blocker()
	if b.Remedy != "wait; or to be sure, nodeshed replace m" || len(b.Remedies) != 2 || b.Remedies[1].Object != "m" {
		t.Errorf("got %+v", b)
	}
}

func TestLacksPermission(t *testing.T) {
	rbac := apierrors.NewForbidden(schema.GroupResource{Resource: "machines"}, "m", errors.New("no"))
	for name, c := range map[string]struct {
		err  error
		want bool
	}{
		"RBAC":       {fmt.Errorf("deleting: %w", rbac), true},
		"a webhook":  {&apierrors.StatusError{ErrStatus: metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden}}, false},
		"only words": {errors.New(rbac.Error()), false},
		"no error":   {nil, false},
	} {
		if got := LacksPermission(c.err); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
