package soak

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodeshed/nodeshed/test/referee"
	"github.com/nodeshed/nodeshed/test/rig"
)

// audit follows the API servers' audit logs, which grow too long to read whole each time.
var audit = auditLogs{read: map[string]int64{"management": 0, server: 0}}

type auditLogs struct {
	mu     sync.Mutex
	read   map[string]int64
	writes []referee.Write
}

func (a *auditLogs) add(server string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.read[server] = 0
}

// since returns the writes that count after a time, and whose address has one of some names.
func (a *auditLogs) since(t testing.TB, from time.Time, names ...string) (found []referee.Write) {
	t.Helper()
	a.mu.Lock()
	defer a.mu.Unlock()
	for name := range a.read {
		rig.Check(t, a.follow(name))
	}
	for _, w := range a.writes {
		if w.Time.After(from) && slices.ContainsFunc(names, func(name string) bool { return strings.Contains(w.RequestURI, name) }) {
			found = append(found, w)
		}
	}
	return found
}

func (a *auditLogs) follow(name string) error {
	file, err := os.Open(filepath.Join(sandbox.Dir, "logs", name+"-audit.jsonl"))
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(a.read[name], io.SeekStart); err != nil {
		return err
	}
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return nil // the rest of the line has yet to be written
		}
		a.read[name] += int64(len(line))
		var w referee.Write
		if err := json.Unmarshal(line, &w); err != nil {
			return err
		}
		if w.Counts() {
			a.writes = append(a.writes, w)
		}
	}
}
