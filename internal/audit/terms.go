// Package audit keeps a record fit for an auditor: who asked and edited, whether they may, what was forced, and how long that is kept.
package audit

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/text"
)

// RemovalTerms returns what can be edited in a removal.
func RemovalTerms(s *v1.NodeRemovalSpec) v1.Terms {
	t := v1.Terms{Drain: s.Drain, Allow: s.Allow, Protect: s.Protect, Windows: s.Windows, ExpireAfter: s.ExpireAfter, Cancel: s.Cancel}
	if s.MaxUnavailable != nil {
		t.MaxUnavailable = new(intstr.FromInt32(*s.MaxUnavailable))
	}
	return t
}

// HoldRemoval puts a removal under earlier terms. A cancel stands, since it needs no permission.
func HoldRemoval(s *v1.NodeRemovalSpec, t v1.Terms) {
	s.Drain, s.Allow, s.Protect, s.Windows, s.MaxUnavailable = t.Drain, t.Allow, t.Protect, t.Windows, nil
	if t.MaxUnavailable != nil {
		s.MaxUnavailable = &t.MaxUnavailable.IntVal
	}
}

// RotationTerms returns what can be edited in a rotation.
func RotationTerms(s *v1.NodeRotationSpec) v1.Terms {
	return v1.Terms{Drain: s.Drain, Allow: s.Allow, Protect: s.Protect, Windows: s.Windows, MaxSurge: s.MaxSurge, MaxUnavailable: s.MaxUnavailable,
		ReadyTimeout: s.ReadyTimeout, ExpireAfter: s.ExpireAfter, Resumes: s.Resumes, Paused: s.Paused, Cancel: s.Cancel}
}

// HoldRotation puts a rotation under earlier terms. A cancel and a pause stand.
func HoldRotation(s *v1.NodeRotationSpec, t v1.Terms) {
	s.Drain, s.Allow, s.Protect, s.Pace = t.Drain, t.Allow, t.Protect, v1.Pace{MaxSurge: t.MaxSurge, MaxUnavailable: t.MaxUnavailable, Windows: t.Windows}
	s.ReadyTimeout, s.Resumes, s.Paused = t.ReadyTimeout, t.Resumes, s.Paused || t.Paused
}

// Encode returns a spec as JSON, for a status to keep.
func Encode[S v1.Terms | v1.PoolPolicySpec](spec S) string {
	data, _ := json.Marshal(spec) // API types always encode
	return string(data)
}

// Changes lists the fields in which two results of Encode differ, as "path=value" or "path unset".
func Changes(before, after string) (changes []string) {
	was, is := map[string]string{}, map[string]string{}
	flatten("", []byte(before), was)
	flatten("", []byte(after), is)
	for path := range was {
		if _, kept := is[path]; !kept {
			is[path] = ""
		}
	}
	for _, path := range slices.Sorted(maps.Keys(is)) {
		if is[path] == "" {
			changes = append(changes, path+" unset")
		} else if is[path] != was[path] {
			changes = append(changes, text.Clip(path+"="+strings.Trim(is[path], `"`), 200))
		}
	}
	return changes
}

func flatten(path string, value json.RawMessage, into map[string]string) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(value, &fields) != nil && path != "" {
		into[path[1:]] = string(value)
	}
	for name, field := range fields {
		flatten(path+"."+name, field, into)
	}
}
