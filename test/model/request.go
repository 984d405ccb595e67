package model

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/nodeshed/nodeshed/test/record"
	"github.com/nodeshed/nodeshed/test/referee"
)

// request is one of the operator's, which waits for the scheduler.
type request struct {
	*http.Request
	server                                  *server
	apiVersion, resource, name, subresource string
	query                                   url.Values
	body                                    []byte
	// pass is nil for a request from the background, such as an eviction.
	pass *pass
	// order sorts the requests that have come at the same moment.
	order   string
	replies chan *reply

	// A fault may set these two before the request is served.
	delay   time.Duration
	refusal error
	// landed is set once it has changed an object. A fault may then set the other two.
	landed     bool
	replyDelay time.Duration
	replyLost  bool
}

// reply is nil if it is lost.
type reply struct {
	code int
	body io.ReadCloser
}

// link is the operator's connection to one server.
type link struct {
	operator *operator
	server   *server
}

// errBroken is no error that client-go would try again after.
var errBroken = errors.New("the connection broke")

func (l link) RoundTrip(req *http.Request) (*http.Response, error) {
	r, err := parse(req)
	switch {
	case err != nil:
		return nil, err
	case l.operator.life.Err() != nil || req.Context().Err() != nil:
		return nil, errBroken
	case r.resource == "events":
		// Nothing reads them, so they need no place in the order of things.
		return respond(req, http.StatusCreated, req.Header.Get("Content-Type"), io.NopCloser(bytes.NewReader(r.body))), nil
	}
	r.server = l.server
	if sharedByGoroutines(r) {
		// No event runs while a goroutine of the operator does, so the answer is the same whichever comes first.
		l.operator.w.reading.Lock()
		defer l.operator.w.reading.Unlock()
		code, body := l.server.answer(r)
		return respond(req, code, "application/json", body), nil
	}
	l.operator.post(func(in *inbox) { in.requests = append(in.requests, r) })
	select {
	case got := <-r.replies:
		if got == nil {
			return nil, errBroken
		}
		return respond(req, got.code, "application/json", got.body), nil
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
}

func parse(req *http.Request) (r *request, err error) {
	r = &request{Request: req, query: req.URL.Query(), replies: make(chan *reply, 1)}
	if req.Body != nil {
		defer req.Body.Close()
		if r.body, err = io.ReadAll(req.Body); err != nil {
			return nil, err
		}
	}
	parts := strings.Split(req.URL.Path, "/")[1:]
	switch parts[0] {
	case "api":
		r.apiVersion, parts = parts[1], parts[2:]
	case "apis":
		r.apiVersion, parts = parts[1]+"/"+parts[2], parts[3:]
	}
	if len(parts) > 2 && parts[0] == "namespaces" {
		parts = parts[2:]
	}
	parts = append(parts, "", "", "")
	r.resource, r.name, r.subresource = parts[0], parts[1], parts[2]

	// The rest of the query has a watch's timeout, which is random.
	r.order = req.URL.Path + " " + req.Method + " " + r.query.Get("labelSelector") + r.query.Get("fieldSelector")
	r.pass, _ = req.Context().Value(passKey{}).(*pass)
	if r.pass != nil {
		r.order += " " + r.pass.key.Name
	}
	return r, nil
}

func respond(to *http.Request, code int, contentType string, body io.ReadCloser) *http.Response {
	return &http.Response{Request: to, StatusCode: code, Status: http.StatusText(code), Header: http.Header{"Content-Type": {contentType}}, Body: body}
}

func (r *request) watches() bool { return r.query.Get("watch") == "true" }
func (r *request) dryRun() bool  { return r.query.Has("dryRun") }
func (r *request) writes() bool  { return r.Method != http.MethodGet && !r.dryRun() }

func (r *request) is(method, resource string) bool {
	return r.Method == method && r.resource == resource && !r.dryRun()
}

func (r *request) has(text string) bool { return bytes.Contains(r.body, []byte(text)) }

// serve carries a request out, whether or not its sender still waits, and returns the reply.
func (w *world) serve(r *request) *reply {
	var code int
	var body io.ReadCloser
	before := w.revision
	if r.refusal != nil {
		code, body = failure(r.refusal)
	} else {
		code, body = r.server.answer(r)
	}
	r.landed = w.revision > before
	if r.writes() {
		w.log("nodeshed: %s %s %s %s: %d %s", r.Method, r.resource, r.name, r.subresource, code, payload{r})
		if code == http.StatusOK {
			w.audit("nodeshed", strings.ToLower(r.Method), r.resource, r.name, "")
		}
	}
	w.onServed(r)
	if r.replyLost {
		w.log("the reply is lost")
		_ = body.Close()
		return nil
	}
	return &reply{code, body}
}

// audit keeps the writes of nodeshed and its rivals for the referee. The controllers' are left out, as in the sandbox.
func (w *world) audit(agent, verb, resource, name string, deed referee.Deed) {
	line := record.Write{Verb: verb, UserAgent: agent, Time: time.Now()}
	line.ObjectRef.Resource, line.ObjectRef.Name = resource, name
	if deed != "" {
		line.RequestURI = "?fieldManager=" + deed.Manager(poolName)
	}
	w.record.Writes = append(w.record.Writes, referee.Write{Write: line})
}
