package operator

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-logr/logr/funcr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// answering answers every request with its code, and none if that is zero.
type answering int

func (code answering) RoundTrip(*http.Request) (*http.Response, error) {
	if code == 0 {
		return nil, errors.New("reset")
	}
	return &http.Response{StatusCode: int(code), Body: http.NoBody}, nil
}

func TestEveryWriteIsLoggedWithItsObjectAndItsRemoval(t *testing.T) {
	const machine = "/apis/cluster.x-k8s.io/v1beta2/namespaces/a/machines/m"
	for _, c := range []struct {
		request string
		code    answering
		want    string
	}{
		{"GET " + machine, 200, ""},
		{"DELETE " + machine, 200, `"level"=0 "msg"="Wrote" "removal"="a/r" "to"="prod" "verb"="DELETE" "object"="namespaces/a/machines/m"`},
		{"PATCH /k8s/clusters/c-1/api/v1/nodes/w-1", 200, `"level"=0 "msg"="Wrote" "removal"="a/r" "to"="prod" "verb"="PATCH" "object"="nodes/w-1"`},
		{"DELETE " + machine, 0, `"level"=0 "msg"="A write got no answer`},
		{"PATCH " + machine, 409, `"level"=1 "msg"="A write was refused"`},
		{"PATCH " + machine + "?dryRun=All", 200, `"level"=1 "msg"="Wrote"`},
		{"PUT /apis/nodeshed.io/v1/namespaces/a/noderemovals/r/status", 200, `"level"=1 "msg"="Wrote"`},
	} {
		var got string
		logger := funcr.New(func(_, line string) { got += line }, funcr.Options{Verbosity: 2}).WithValues("removal", "a/r")
		verb, path, _ := strings.Cut(c.request, " ")
		req := httptest.NewRequestWithContext(log.IntoContext(t.Context(), logger), verb, path, strings.NewReader("secret"))
		req.Header.Set("Authorization", "Bearer secret")
		if resp, err := logWrites("prod")(c.code).RoundTrip(req); err == nil {
			_ = resp.Body.Close()
		}
		if !strings.HasPrefix(got, c.want) || (got == "") != (c.want == "") || strings.Contains(got, "secret") {
			t.Errorf("%s, answered %d: logged %s, want %s", c.request, c.code, got, c.want)
		}
	}
}
