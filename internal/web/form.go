package web

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/input"
	"github.com/nodeshed/nodeshed/internal/text"
)

// form reads a dialog's fields. An empty one is unset, and so is a bad one, of which the first is kept as problem.
type form struct {
	url.Values
	problem error
}

func (f *form) text(name string) string { return strings.TrimSpace(f.Get(name)) }

func (f *form) reject(format string, args ...any) {
	f.problem = cmp.Or(f.problem, fleet.BadInput(format, args...))
}

// field parses a field that is not empty.
func field[T any](f *form, name, title string, parse func(string) (T, error)) *T {
	if f.text(name) == "" {
		return nil
	}
	value, err := parse(f.text(name))
	if err != nil {
		f.reject("%s: %v", title, err)
		return nil
	}
	return &value
}

func (f *form) flag(name string) *bool { return field(f, name, name, input.ParseBool) }

func (f *form) duration(name, title string) *metav1.Duration {
	return field(f, name, title, input.ParseDuration)
}

func (f *form) count(name, title string, lowest int32) *int32 {
	return field(f, name, title, input.CountFrom(lowest))
}

func (f *form) drain() v1.DrainSettings {
	return v1.DrainSettings{
		Enabled: f.flag("drain"), Surge: f.flag("surge"), DisableEviction: f.flag("disable-eviction"),
		WaitForJobs: f.flag("wait-for-jobs"), WaitForDoNotDisrupt: f.flag("wait-for-do-not-disrupt"),
		Timeout: f.duration("drain-timeout", "Timeout"), GracePeriod: f.duration("grace-period", "Grace period"), VolumeTimeout: f.duration("volume-timeout", "Volume timeout"),
		OnTimeout: ptr.Deref(field(f, "on-timeout", "After the timeout", input.ParseOnTimeout), ""),
	}
}

func (f *form) waivers() []v1.Guard {
	guards, err := input.Waive(nil, f.Values["allow"]...)
	if err != nil {
		f.reject("%v", err)
	}
	return guards
}

func (f *form) protections() []v1.Protection {
	return ptr.Deref(field(f, "protect", "Refuse", func(s string) ([]v1.Protection, error) { return input.Protect(nil, strings.Split(s, ",")...) }), nil)
}

func protectChoices(unset string) []choice {
	return []choice{{"", unset}, {"downtime", "Downtime"}, {"local-data", "Losing local data"}, {"downtime,local-data", "Both"}}
}

// drainFields is the opposite of form.drain.
func drainFields(d v1.DrainSettings) url.Values {
	fields := url.Values{"on-timeout": {string(d.OnTimeout)}}
	for name, value := range map[string]*bool{"drain": d.Enabled, "surge": d.Surge, "disable-eviction": d.DisableEviction,
		"wait-for-jobs": d.WaitForJobs, "wait-for-do-not-disrupt": d.WaitForDoNotDisrupt} {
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
		all = append(all, choice{string(v1.OnTimeoutProceed), "Delete the machine anyway"})
	}
	return all
}
