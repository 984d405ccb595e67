package web

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/a-h/templ"
)

// page is one view, as it stands at one moment.
type page struct {
	title  string
	crumbs []link
	body   templ.Component
}

type link struct{ text, url string }

type view func(context.Context, *http.Request) (page, error)

const (
	// gather lets one update serve a burst of changes, and rest spaces the updates of a busy cluster.
	gather, rest = 5 * time.Millisecond, 40 * time.Millisecond
	// beat moves the ages on, and tells the page that the connection lives.
	beat        = 2 * time.Second
	longestRead = 20 * time.Second
)

// live serves a view at its URL: as a page, or to an EventSource as a stream of that page's content.
func (s *server) live(v view) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Accept") == "text/event-stream" {
			s.stream(w, r, v)
			return
		}
		p, err := read(r, v)
		sent, ticket := &sentRows{}, rand.Text()
		var html bytes.Buffer
		if layout(p, s.ReadOnly, s.hub.away.Load(), ticket).Render(sent.next(r.Context()), &html) != nil {
			return // the browser has left
		}
		s.handovers.leave(sent, ticket)
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(statusOf(err, http.StatusNotFound))
		_, _ = html.WriteTo(w)
	})
}

func read(r *http.Request, v view) (page, error) {
	ctx, cancel := context.WithTimeout(r.Context(), longestRead)
	defer cancel()
	p, err := v(ctx, r)
	if err != nil {
		p = page{title: "Problem", body: problemPage(err)}
	}
	return p, err
}

func (s *server) stream(w http.ResponseWriter, r *http.Request, v view) {
	changes, leave := s.hub.subscribe(r.PathValue("namespace"))
	defer leave()
	w.Header().Set("Content-Type", "text/event-stream")
	ctx, sent := r.Context(), s.handovers.take(r.URL.Query().Get("ticket"))
	pause := func(d time.Duration) {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	var last []byte
	for ctx.Err() == nil {
		p, _ := read(r, v) // the page shows the error
		var html bytes.Buffer
		if content(p, s.hub.away.Load()).Render(sent.next(ctx), &html) != nil {
			return
		}
		if bytes.Equal(html.Bytes(), last) {
			fmt.Fprint(w, "event: beat\ndata:\n\n")
		} else {
			// As one JSON string, since a line break in a cluster's text would end the event.
			fmt.Fprint(w, "data: ")
			encoder := json.NewEncoder(w)
			encoder.SetEscapeHTML(false)
			_ = encoder.Encode(html.String()) // a broken connection shows in Flush
			fmt.Fprint(w, "\n")
		}
		last = html.Bytes()
		if http.NewResponseController(w).Flush() != nil {
			return
		}
		pause(rest)
		select {
		case <-ctx.Done():
		case <-time.After(beat):
		case <-changes:
			pause(gather)
		}
	}
}
