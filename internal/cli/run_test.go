package cli

import (
	"io"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

func TestTheLastLineSaysCancelledOnce(t *testing.T) {
	for message, want := range map[string]string{
		"cancelled; undid its changes to web-1":            "Removal r cancelled; undid its changes to web-1.",
		"cancelled before it started; nothing was changed": "Removal r cancelled before it started; nothing was changed.",
		"the drain timed out":                              "Removal r cancelled: the drain timed out.",
	} {
		r := record{noun: "Removal", meta: &metav1.ObjectMeta{Name: "r"}, phase: v1.PhaseCancelled, message: message}
		if err := conclude(newApp(nil, io.Discard, io.Discard), r, "", ""); err == nil || err.Error() != want {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
