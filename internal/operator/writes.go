package operator

import (
	"net/http"
	"strings"

	"k8s.io/client-go/transport"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// logWrites logs every write to a cluster, so that none can be forgotten. The removal, the action
// and the protocol's step come with the logger of the request's context. No body or header is logged.
func logWrites(cluster string) transport.WrapperFunc {
	return func(next http.RoundTripper) http.RoundTripper { return writeLogger{cluster, next} }
}

type writeLogger struct {
	cluster string
	next    http.RoundTripper
}

func (w writeLogger) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := w.next.RoundTrip(req)
	if req.Method == http.MethodGet {
		return resp, err
	}
	logger := log.FromContext(req.Context()).WithValues("to", w.cluster, "verb", req.Method, "object", objectOf(req.URL.Path))
	// The operator's own records are logged as what they say, and a dry run changes nothing.
	bookkeeping := strings.HasSuffix(req.URL.Path, "/status") || strings.HasSuffix(req.URL.Path, "/events")
	if dryRun := req.URL.Query().Has("dryRun"); dryRun || bookkeeping {
		logger = logger.V(1).WithValues("dryRun", dryRun)
	}
	switch {
	case err != nil:
		logger.Info("A write got no answer, and may have landed", "error", err.Error())
	case resp.StatusCode >= http.StatusMultipleChoices:
		logger.V(1).Info("A write was refused", "code", resp.StatusCode)
	default:
		logger.Info("Wrote")
	}
	return resp, err
}

// objectOf cuts the API group and version off a request's path, and any prefix of a proxy's.
func objectOf(path string) string {
	if _, object, core := strings.Cut(path, "/api/v1/"); core {
		return object
	}
	_, grouped, _ := strings.Cut(path, "/apis/")
	parts := strings.SplitN(grouped, "/", 3)
	return parts[len(parts)-1]
}
