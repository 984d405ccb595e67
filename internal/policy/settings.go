package policy

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/text"
)

const (
	sourceRemoval  = "removal"
	sourcePlatform = "platform"
)

// The names of the settings that are looked for in a plan's list.
const (
	NameDrain   = "drain"
	NameTimeout = "drain-timeout"

	nameWaitForVolumes = "wait-for-volumes"
	nameVolumeTimeout  = "volume-timeout"
)

// Settings are the drain settings in force for one machine. A zero timeout is none.
type Settings struct {
	Drain            bool
	Timeout          time.Duration
	OnTimeout        v1.OnTimeout
	DisableEviction  bool
	GracePeriod      *time.Duration
	WaitForVolumes   bool
	VolumeTimeout    time.Duration
	Surge            bool
	LoadBalancerWait time.Duration

	ExcludeFromLoadBalancers bool
	WaitForJobs              bool
	WaitForDoNotDisrupt      bool

	// Given lists those that are not defaults, with their sources.
	Given []v1.Setting
}

type layer struct {
	source string
	v1.DrainSettings
}

// Resolve takes each setting from the first of the removal, the policy and the platform that has it.
func Resolve(action v1.Action, removal v1.DrainSettings, p *v1.PoolPolicy, platform v1.DrainSettings) Settings {
	layers := []layer{{sourceRemoval, removal}, {"policy " + p.Name, p.Spec.Drain}, {sourcePlatform, platform}}
	ours := layers[:2]
	// The platform's timeout and its meaning come together or not at all: half
	// of it could make a timeout that the user chose delete the machine.
	if slices.ContainsFunc(ours, func(l layer) bool { return l.Timeout != nil || l.OnTimeout != "" }) {
		layers[2].Timeout, layers[2].OnTimeout = nil, ""
	}
	if action == v1.ActionDrain {
		// The rest describe the way to a deletion, and there is none.
		layers[2].DrainSettings = v1.DrainSettings{WaitForDoNotDisrupt: platform.WaitForDoNotDisrupt}
		layers[1].Enabled = nil
		if layers[1].OnTimeout == v1.OnTimeoutProceed {
			layers[1].OnTimeout = ""
		}
	}

	s := Settings{Drain: true, OnTimeout: v1.OnTimeoutCancel, WaitForVolumes: true, ExcludeFromLoadBalancers: true}
	// The last to be applied wins.
	for _, l := range slices.Backward(layers) {
		s.flag(l, NameDrain, l.Enabled, &s.Drain)
		s.duration(l, NameTimeout, l.Timeout, &s.Timeout)
		if l.OnTimeout != "" {
			s.OnTimeout = l.OnTimeout
			s.note(l, "on-timeout", string(l.OnTimeout))
		}
		s.flag(l, "disable-eviction", l.DisableEviction, &s.DisableEviction)
		if l.GracePeriod != nil {
			s.GracePeriod = new(time.Duration)
			s.duration(l, "grace-period", l.GracePeriod, s.GracePeriod)
		}
		s.flag(l, nameWaitForVolumes, l.WaitForVolumes, &s.WaitForVolumes)
		s.duration(l, nameVolumeTimeout, l.VolumeTimeout, &s.VolumeTimeout)
		s.flag(l, "surge", l.Surge, &s.Surge)
		s.duration(l, "load-balancer-wait", l.LoadBalancerWait, &s.LoadBalancerWait)
		s.flag(l, "exclude-from-load-balancers", l.ExcludeFromLoadBalancers, &s.ExcludeFromLoadBalancers)
		s.flag(l, "wait-for-jobs", l.WaitForJobs, &s.WaitForJobs)
		s.flag(l, "wait-for-do-not-disrupt", l.WaitForDoNotDisrupt, &s.WaitForDoNotDisrupt)
	}
	return s
}

// Escalates reports whether a timeout ends in deleting pods or the machine.
func (s Settings) Escalates() bool { return s.Timeout > 0 && s.OnTimeout != v1.OnTimeoutCancel }

// DrainOff reports whether the settings that a plan lists turn the drain off.
func DrainOff(given []v1.Setting) bool {
	return slices.ContainsFunc(given, func(g v1.Setting) bool { return g.Name == NameDrain && g.Value == "false" })
}

// InheritedVolumeSettings returns the platform's part in the wait for volumes, from the settings that a plan lists.
func InheritedVolumeSettings(given []v1.Setting) (platform v1.DrainSettings) {
	for _, g := range given {
		if g.Source != sourcePlatform {
			continue
		}
		if d, err := time.ParseDuration(g.Value); g.Name == nameVolumeTimeout && err == nil {
			platform.VolumeTimeout = &metav1.Duration{Duration: d}
		} else if g.Name == nameWaitForVolumes {
			platform.WaitForVolumes = new(g.Value == "true")
		}
	}
	return platform
}

// Inherited describes a setting of the platform's that would pass over budgets, if one applies.
func (s Settings) Inherited() string {
	fromPlatform := func(name string) bool {
		return slices.ContainsFunc(s.Given, func(g v1.Setting) bool { return g.Name == name && g.Source == sourcePlatform })
	}
	switch {
	case !s.Drain && fromPlatform(NameDrain):
		return "has drain turned off"
	case s.Drain && !s.DisableEviction && s.Timeout > 0 && fromPlatform(NameTimeout):
		return "gives up draining after " + text.Duration(s.Timeout)
	}
	return ""
}

func (s *Settings) flag(l layer, name string, value, into *bool) {
	if value != nil {
		*into = *value
		s.note(l, name, strconv.FormatBool(*value))
	}
}

func (s *Settings) duration(l layer, name string, value *metav1.Duration, into *time.Duration) {
	if value != nil {
		*into = value.Duration
		s.note(l, name, text.Duration(value.Duration))
	}
}

func (s *Settings) note(l layer, name, value string) {
	s.Given = slices.DeleteFunc(s.Given, func(g v1.Setting) bool { return g.Name == name })
	s.Given = append(s.Given, v1.Setting{Name: name, Value: value, Source: l.source})
}

// Overlay returns base with every setting that change has.
func Overlay(base, change v1.DrainSettings) v1.DrainSettings {
	return v1.DrainSettings{
		Enabled:          cmp.Or(change.Enabled, base.Enabled),
		Timeout:          cmp.Or(change.Timeout, base.Timeout),
		OnTimeout:        cmp.Or(change.OnTimeout, base.OnTimeout),
		DisableEviction:  cmp.Or(change.DisableEviction, base.DisableEviction),
		GracePeriod:      cmp.Or(change.GracePeriod, base.GracePeriod),
		WaitForVolumes:   cmp.Or(change.WaitForVolumes, base.WaitForVolumes),
		VolumeTimeout:    cmp.Or(change.VolumeTimeout, base.VolumeTimeout),
		Surge:            cmp.Or(change.Surge, base.Surge),
		LoadBalancerWait: cmp.Or(change.LoadBalancerWait, base.LoadBalancerWait),

		ExcludeFromLoadBalancers: cmp.Or(change.ExcludeFromLoadBalancers, base.ExcludeFromLoadBalancers),
		WaitForJobs:              cmp.Or(change.WaitForJobs, base.WaitForJobs),
		WaitForDoNotDisrupt:      cmp.Or(change.WaitForDoNotDisrupt, base.WaitForDoNotDisrupt),
	}
}

// OverlayPace returns base with every setting that change has.
func OverlayPace(base, change v1.Pace) v1.Pace {
	if len(change.Windows) == 0 {
		change.Windows = base.Windows
	}
	return v1.Pace{MaxSurge: cmp.Or(change.MaxSurge, base.MaxSurge), MaxUnavailable: cmp.Or(change.MaxUnavailable, base.MaxUnavailable), Windows: change.Windows}
}
