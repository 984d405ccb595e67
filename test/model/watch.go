package model

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// reader is whose watches can be made to lag.
type reader string

const (
	theOperator reader = "the operator"
	// theControllers are Cluster API's, the KubeadmControlPlane's and MCM's.
	theControllers reader = "the controllers"
	// theOwner passes a size on to its deployment: Rancher, or a topology.
	theOwner   reader = "the size's owner"
	theCluster reader = "the workload cluster"
)

type lagging struct {
	reader   reader
	resource string
}

// lag makes a reader's watches of some resources late, from now on.
func (w *world) lag(who reader, by time.Duration, resources ...string) {
	w.log("the watches of %s on %v lag by %s", who, resources, by)
	for _, resource := range resources {
		w.lags[lagging{who, resource}] = by
	}
}

// feed is one watch. It delivers every change, in order, and late.
type feed struct {
	w *world
	lagging
	deliver func(change)
	closed  func() bool
	last    time.Time
}

func (s *store) follow(who reader, deliver func(change)) *feed {
	f := &feed{w: s.w, lagging: lagging{who, s.resource}, deliver: deliver, closed: func() bool { return false }}
	s.feeds = append(s.feeds, f)
	return f
}

func (f *feed) send(c change) {
	delay := max(f.w.latency()+f.w.lags[f.lagging], time.Until(f.last))
	f.last = time.Now().Add(delay)
	f.w.after(delay, func() { f.deliver(c) })
}

// stream is the body of a watch of the operator's.
type stream struct {
	ctx    context.Context
	end    context.CancelFunc
	chunks chan []byte
	rest   []byte
}

// watch starts with the objects that there are, as client-go's informers ask for.
func (s *store) watch(ctx context.Context, matches func(object) bool) io.ReadCloser {
	body := &stream{chunks: make(chan []byte, 1)}
	body.ctx, body.end = context.WithCancel(ctx)
	shown := map[string]bool{}
	for _, v := range s.versions {
		if matches(v.object) {
			shown[v.GetName()] = true
			body.rest = appendEvent(body.rest, watch.Added, v)
		}
	}
	bookmark := s.newObject()
	bookmark.SetResourceVersion(strconv.Itoa(s.w.revision))
	bookmark.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	body.rest = appendEvent(body.rest, watch.Bookmark, &version{object: bookmark})

	f := s.follow(theOperator, func(c change) {
		was, is := shown[c.GetName()], c.kind != watch.Deleted && matches(c.object)
		shown[c.GetName()] = is
		switch {
		case was && is:
			body.write(watch.Modified, c.version)
		case is:
			body.write(watch.Added, c.version)
		case was:
			body.write(watch.Deleted, c.version)
		}
	})
	f.closed = func() bool { return body.ctx.Err() != nil }
	return body
}

func appendEvent(to []byte, kind watch.EventType, v *version) []byte {
	return fmt.Appendf(to, `{"type":"%s","object":%s}`+"\n", kind, v.json())
}

func (s *stream) write(kind watch.EventType, v *version) {
	if s.ctx.Err() == nil {
		s.chunks <- appendEvent(nil, kind, v)
	}
}

func (s *stream) Read(p []byte) (int, error) {
	if len(s.rest) == 0 {
		select {
		case s.rest = <-s.chunks:
		case <-s.ctx.Done():
			return 0, io.EOF
		}
	}
	n := copy(p, s.rest)
	s.rest = s.rest[n:]
	return n, nil
}

func (s *stream) Close() error {
	s.end()
	return nil
}
