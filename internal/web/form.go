package web

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/text"
)

// form reads a dialog's fields. An empty one is unset, and so is a bad one, of which the first is kept as problem.
type form struct {
	url.Values
	problem error
}

func (f *form) text(name string) string { return strings.TrimSpace(f.Get(name)) }

func (f *form) reject(format string, args ...any) {
	f.problem = cmp.Or(f.problem, fleet.BadName(format, args...))
}

func (f *form) flag(name string) *bool {
	value, known := map[string]*bool{"": nil, "true": new(true), "false": new(false)}[f.text(name)]
	if !known {
		f.reject("%s is true or false, not %q", name, f.text(name))
	}
	return value
}

func (f *form) duration(name, title string) *metav1.Duration {
	if f.text(name) == "" {
		return nil
	}
	d, err := text.ParseDuration(f.text(name))
	if err != nil {
		f.reject("%s: %v", title, err)
		return nil
	}
	return &metav1.Duration{Duration: d}
}

func (f *form) count(name, title string, lowest int64) *int32 {
	const highest = 100_000
	if f.text(name) == "" {
		return nil
	}
	n, err := strconv.ParseInt(f.text(name), 10, 32)
	if err != nil || n < lowest || n > highest {
		f.reject("%s: give a whole number from %d to %d", title, lowest, highest)
		return nil
	}
	return new(int32(n))
}

func (f *form) drain() v1.DrainSettings {
	d := v1.DrainSettings{
		Enabled: f.flag("drain"), Surge: f.flag("surge"), DisableEviction: f.flag("disable-eviction"), OnTimeout: v1.OnTimeout(f.text("on-timeout")),
		Timeout: f.duration("drain-timeout", "Timeout"), GracePeriod: f.duration("grace-period", "Grace period"), VolumeTimeout: f.duration("volume-timeout", "Volume timeout"),
	}
	if !slices.Contains([]v1.OnTimeout{"", v1.OnTimeoutCancel, v1.OnTimeoutDeletePods, v1.OnTimeoutProceed}, d.OnTimeout) {
		f.reject("%q cannot follow a timeout", d.OnTimeout)
		d.OnTimeout = ""
	}
	return d
}

func (f *form) waivers() (guards []v1.Guard) {
	for _, name := range f.Values["allow"] {
		if guard := v1.Guard(name); !slices.Contains(v1.WaivableGuards(), guard) {
			f.reject("%q cannot be waived", name)
		} else if !slices.Contains(guards, guard) {
			guards = append(guards, guard)
		}
	}
	return guards
}

// drainFields is the opposite of form.drain.
func drainFields(d v1.DrainSettings) url.Values {
	fields := url.Values{"on-timeout": {string(d.OnTimeout)}}
	for name, value := range map[string]*bool{"drain": d.Enabled, "surge": d.Surge, "disable-eviction": d.DisableEviction} {
		if value != nil {
			fields.Set(name, strconv.FormatBool(*value))
		}
	}
	for name, value := range map[string]*metav1.Duration{"drain-timeout": d.Timeout, "grace-period": d.GracePeriod, "volume-timeout": d.VolumeTimeout} {
		if value != nil {
			fields.Set(name, text.Duration(value.Duration))
		}
	}
	return fields
}

type choice struct{ value, text string }

func onOff(unset, on, off string) []choice {
	return []choice{{"", unset}, {"true", on}, {"false", off}}
}

func afterTimeout(unset string, deletes bool) []choice {
	all := []choice{{"", unset}, {string(v1.OnTimeoutCancel), "Cancel the removal"}, {string(v1.OnTimeoutDeletePods), "Delete the pods, past budgets"}}
	if deletes {
		all = append(all, choice{string(v1.OnTimeoutProceed), "Delete the machine, pods and all"})
	}
	return all
}
