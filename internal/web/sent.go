package web

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// sentRows are the rows that a page has, by table, so that one change among a thousand machines sends one row.
type sentRows struct{ before, now map[string][]row }

type sentKey struct{}

// next returns the context for rendering the page's next version.
func (s *sentRows) next(ctx context.Context) context.Context {
	s.before, s.now = s.now, map[string][]row{}
	return context.WithValue(ctx, sentKey{}, s)
}

// alreadySent notes that the page is to have a table, and returns those of its rows that it has
// as they are. whole is set if that is all of them, in their order.
func alreadySent(ctx context.Context, g group) (rows sets.Set[row], whole bool) {
	sent := ctx.Value(sentKey{}).(*sentRows)
	sent.now[g.id] = g.rows
	if slices.Equal(sent.before[g.id], g.rows) {
		return nil, true
	}
	return sets.New(sent.before[g.id]...), false
}

// handovers pass a page's rows on to its first stream, by a ticket that the page carries.
type handovers struct{ byTicket sync.Map }

func (h *handovers) leave(sent *sentRows, ticket string) {
	h.byTicket.Store(ticket, sent)
	time.AfterFunc(time.Minute, func() { h.byTicket.Delete(ticket) })
}

// take returns no rows for a ticket that is unknown or used, so that the stream sends them all.
func (h *handovers) take(ticket string) *sentRows {
	if sent, found := h.byTicket.LoadAndDelete(ticket); found {
		return sent.(*sentRows)
	}
	return &sentRows{}
}
