package rig

import (
	"bytes"
	"io"
	"net/http"
	"path"
	"time"
)

// Lag gives the delay of a resource's watch events.
type Lag func(resource string) time.Duration

// SetLag delays the events that a full proxy passes on from now. nil ends that.
func (p *Proxy) SetLag(lag Lag) { p.lag.Store(&lag) }

// late shifts a watch in time. It reads ahead, so that delays do not add up.
func (p *Proxy) late(r *http.Request, body io.ReadCloser) io.ReadCloser {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 4096)
	go func() {
		defer close(pieces)
		defer body.Close()
		buf := make([]byte, 32<<10)
		for r.Context().Err() == nil {
			n, err := body.Read(buf)
			next := piece{bytes.Clone(buf[:n]), time.Now()}
			if lag := p.lag.Load(); lag != nil && *lag != nil {
				next.due = next.due.Add((*lag)(path.Base(r.URL.Path)))
			}
			if pieces <- next; err != nil {
				return
			}
		}
	}()
	out, in := io.Pipe()
	go func() {
		defer in.Close()
		for next := range pieces {
			time.Sleep(time.Until(next.due))
			_, _ = in.Write(next.data) // a reader that has left ends the request, and so the loop
		}
	}()
	return out
}
