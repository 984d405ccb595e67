package fault

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strings"

	"k8s.io/client-go/rest"
)

// StartDisguise returns the address of a proxy whose clients cannot recognize one
// label of a custom resource. The key is renamed on the way to them and restored
// on the way back, so that their updates keep it, as they would any unknown label.
func StartDisguise(upstream *rest.Config, certDir, resource, key string) (string, error) {
	// The same length keeps Content-Length true.
	alias := key[:len(key)-1] + "0"
	return startProxy(upstream, certDir, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if !strings.Contains(req.URL.Path, "/"+resource) {
			return next.RoundTrip(req)
		}
		req = req.Clone(req.Context())
		req.Header.Del("Accept-Encoding")
		if req.Body != nil {
			req.Body = replacing(req.Body, alias, key)
		}
		resp, err := next.RoundTrip(req)
		if err == nil {
			resp.Body = replacing(resp.Body, key, alias)
		}
		return resp, err
	})
}

// replacing edits JSON line by line, since a watch sends one event a line.
func replacing(body io.ReadCloser, from, to string) io.ReadCloser {
	r, w := io.Pipe()
	go func() {
		defer body.Close()
		lines := bufio.NewReader(body)
		for {
			line, readErr := lines.ReadBytes('\n')
			if _, err := w.Write(bytes.ReplaceAll(line, []byte(from), []byte(to))); err != nil || readErr != nil {
				w.CloseWithError(readErr)
				return
			}
		}
	}()
	return r
}
