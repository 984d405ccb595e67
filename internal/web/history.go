package web

import (
	"cmp"
	"context"
	"encoding/json"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"k8s.io/utils/ptr"

	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/input"
)

const entriesPerPage = 50

// historyModel is one page of a search. A bad field is the form's problem, and then nothing is listed.
type historyModel struct {
	*form
	entries     []audit.Entry
	page, total int
}

func (s *server) searchHistory(ctx context.Context, r *http.Request) (*historyModel, error) {
	m := &historyModel{form: &form{Values: r.URL.Query()}}
	moment := func(name, title string, last bool) time.Time {
		return ptr.Deref(field(m.form, name, title, func(s string) (time.Time, error) { return input.ParseMoment(s, time.Now(), last) }), time.Time{})
	}
	search := audit.Search{Cluster: m.text("cluster"), Node: m.text("node"), Person: m.text("by"), Since: moment("since", "From", false), Until: moment("until", "To", true)}
	if outcome := field(m.form, "outcome", "Outcome", func(s string) (audit.Outcome, error) { return input.ParseChoice(s, audit.Outcomes()...) }); outcome != nil {
		search.Outcomes = []audit.Outcome{*outcome}
	}
	session, err := s.session(fleet.Key{Namespace: s.base.Namespace, Name: s.base.Cluster}, true)
	if err == nil && m.problem == nil {
		m.entries, err = session.History(ctx, search)
	}
	m.total = len(m.entries)
	return m, err
}

func (s *server) historyPage(ctx context.Context, r *http.Request) (page, error) {
	m, err := s.searchHistory(ctx, r)
	if err != nil {
		return page{}, err
	}
	asked, _ := strconv.Atoi(m.Get("page")) // anything else is the first
	m.page = max(min(asked, m.pages()), 1)
	m.entries = m.entries[(m.page-1)*entriesPerPage : min(m.page*entriesPerPage, m.total)]
	return page{title: "History", crumbs: []link{{"History", "/history"}}, body: historyBody(m)}, nil
}

func (m *historyModel) pages() int { return (m.total + entriesPerPage - 1) / entriesPerPage }

// link keeps the search. A page of 0 is left out.
func (m *historyModel) link(path string, page int) string {
	query := url.Values{}
	for _, name := range []string{"cluster", "node", "by", "outcome", "since", "until"} {
		if value := m.text(name); value != "" {
			query.Set(name, value)
		}
	}
	if page > 0 {
		query.Set("page", strconv.Itoa(page))
	}
	return path + "?" + query.Encode()
}

// exportHistory serves all that a search finds as a file to save, which a browser never renders.
func (s *server) exportHistory(w http.ResponseWriter, r *http.Request) {
	m, err := s.searchHistory(r.Context(), r)
	extension := r.PathValue("format")
	if extension != "csv" && extension != "json" {
		err = fleet.BadInput("there is no such format")
	}
	if err = cmp.Or(err, m.problem); err != nil {
		http.Error(w, err.Error(), statusOf(err, http.StatusNotFound))
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": "history." + extension}))
	// An error means that the browser has left.
	if extension == "csv" {
		_ = audit.WriteCSV(w, m.entries)
	} else {
		_ = json.NewEncoder(w).Encode(m.entries)
	}
}

func outcomeChoices() []choice {
	choices := []choice{{"", "Any"}}
	for _, o := range audit.Outcomes() {
		choices = append(choices, choice{string(o), sentence(string(o))})
	}
	return choices
}

// entryURL is empty for a kind that has no page.
func entryURL(e *audit.Entry) string {
	switch e.Kind {
	case audit.KindRemoval:
		return removalURL(e.Namespace, e.Name)
	case audit.KindRotation:
		return rotationURL(e.Namespace, e.Name)
	}
	return ""
}

func actionWords(action string) string {
	return cmp.Or(map[string]string{"DeletePool": "Delete pool", "Policy": "Change the settings of"}[action], action)
}

func historyOf(cluster string) string { return "/history?" + url.Values{"cluster": {cluster}}.Encode() }
