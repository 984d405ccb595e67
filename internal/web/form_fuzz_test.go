package web

import (
	"net/url"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

func FuzzForm(f *testing.F) {
	f.Add("drain=true&drain-timeout=5m&on-timeout=proceed&grace-period=30s&allow=capacity&by=3")
	f.Add("drain=maybe&drain-timeout=-1s&on-timeout=force&allow=quorum&by=0")
	f.Add("volume-timeout=9000h&surge=+false&by=4294967297")
	f.Fuzz(func(t *testing.T, query string) {
		values, _ := url.ParseQuery(query)
		read := &form{Values: values}
		d, waived, by := read.drain(), read.waivers(), read.count("by", "By", 1)

		// What it yields must be what the API takes.
		for _, duration := range []*metav1.Duration{d.Timeout, d.GracePeriod, d.VolumeTimeout} {
			if duration != nil && (duration.Duration < 0 || duration.Duration > 8760*time.Hour) {
				t.Errorf("%q gives the duration %v", query, duration)
			}
		}
		if by != nil && *by < 1 || slices.ContainsFunc(waived, func(g v1.Guard) bool { return !slices.Contains(v1.WaivableGuards(), g) }) {
			t.Errorf("%q gives the count %v and waives %v", query, by, waived)
		}
		for field, set := range map[string]bool{
			"drain": d.Enabled != nil, "surge": d.Surge != nil, "disable-eviction": d.DisableEviction != nil, "on-timeout": d.OnTimeout != "",
			"drain-timeout": d.Timeout != nil, "grace-period": d.GracePeriod != nil, "volume-timeout": d.VolumeTimeout != nil, "by": by != nil,
		} {
			if given := read.text(field) != ""; set && !given || given && !set && read.problem == nil {
				t.Errorf("in %q, %s is invented, or dropped in silence", query, field)
			}
		}
	})
}
