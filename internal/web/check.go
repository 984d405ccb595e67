package web

import (
	"context"
	"errors"
	"mime"
	"net/http"
	"sync"
	"time"

	"github.com/nodeshed/nodeshed/internal/drainability"
	"github.com/nodeshed/nodeshed/internal/fleet"
)

// recheckEvery keeps a page that is left open from planning every node at each change of a pod.
const recheckEvery = 5 * time.Second

// checks has the latest report of each cluster that a page has shown.
type checks struct {
	mu     sync.Mutex
	latest map[fleet.Key]datedCheck
}

type datedCheck struct {
	drainability.Cluster
	at time.Time
}

func (c *checks) get(key fleet.Key, check func() drainability.Cluster) drainability.Cluster {
	c.mu.Lock()
	last := c.latest[key]
	c.mu.Unlock()
	if time.Since(last.at) < recheckEvery {
		return last.Cluster
	}
	report := check()
	c.mu.Lock()
	defer c.mu.Unlock()
	if report.Error == "" {
		c.latest[key] = datedCheck{report, time.Now()}
	}
	return report
}

func (s *server) readCheck(ctx context.Context, r *http.Request) (*clusterView, drainability.Cluster, error) {
	view, err := s.readClusterView(ctx, r, true)
	if err != nil {
		return nil, drainability.Cluster{}, err
	}
	return view, s.checks.get(view.Cluster.Key, func() drainability.Cluster { return view.session.CheckCluster(ctx, view.Cluster) }), nil
}

func (s *server) checkPage(ctx context.Context, r *http.Request) (page, error) {
	view, report, err := s.readCheck(ctx, r)
	if err != nil {
		return page{}, err
	}
	url := view.url + "/check"
	return page{title: "Check of " + report.Name, crumbs: []link{{report.Name, view.url}, {"Check", url}}, body: checkBody(report, url)}, nil
}

// exportCheck serves the report as a file to save, which a browser never renders.
func (s *server) exportCheck(w http.ResponseWriter, r *http.Request) {
	_, cluster, err := s.readCheck(r.Context(), r)
	report, extension := drainability.Report{Clusters: []drainability.Cluster{cluster}}, r.PathValue("format")
	write := report.WriteCSV
	if extension == "md" {
		write = report.WriteMarkdown
	} else if extension != "csv" {
		err = errors.Join(err, fleet.BadInput("there is no such format"))
	}
	if err != nil {
		http.Error(w, err.Error(), statusOf(err, http.StatusNotFound))
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": "check-" + cluster.Name + "." + extension}))
	_ = write(w) // the browser has left
}

func answerTone(c drainability.Cluster) tone {
	switch {
	case c.Error != "" || len(c.Stuck()) > 0:
		return toneBad
	case len(c.Findings) > 0:
		return toneWarn
	}
	return toneGood
}

func problemBadge(p drainability.Problem) badge {
	if p == drainability.Blocks || p == drainability.NowhereToGo || p == drainability.GoesDown {
		return badge{sentence(p.Words()), toneBad}
	}
	return badge{sentence(p.Words()), toneWarn}
}
