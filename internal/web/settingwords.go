package web

import (
	"cmp"
	"slices"
	"strings"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/policy"
	"github.com/nodeshed/nodeshed/internal/text"
)

// settingWords words a setting that a plan lists by its flag's name.
func settingWords(s v1.Setting) string {
	either := func(on, off string) string { return map[bool]string{true: on, false: off}[s.Value == "true"] }
	limit := func(name string) string {
		if s.Value == "0s" {
			return "no " + name
		}
		return name + " " + s.Value
	}
	return cmp.Or(map[string]string{
		policy.NameDrain: either("drain on", "drain off"), policy.NameTimeout: limit("timeout"), "volume-timeout": limit("volume timeout"),
		"on-timeout":       "then " + map[string]string{"cancel": "cancel", "delete-pods": "delete the pods", "proceed": "delete the machine"}[s.Value],
		"disable-eviction": either("budgets overridden", "budgets respected"), "grace-period": "grace period " + s.Value,
		"wait-for-volumes": either("waits for volumes", "does not wait for volumes"), "surge": either("surge on", "surge off"),
		"load-balancer-wait": s.Value + " for load balancers", "exclude-from-load-balancers": either("leaves load balancers", "stays in load balancers"),
		"wait-for-jobs": either("waits for Jobs", "evicts Jobs"), "wait-for-do-not-disrupt": either("waits for do-not-disrupt pods", "evicts do-not-disrupt pods"),
	}[s.Name], s.Name+" "+s.Value)
}

// settingsWords sums drain settings up, with where each comes from if sources is set.
func settingsWords(given []v1.Setting, sources bool) string {
	var words []string
	if !slices.ContainsFunc(given, func(s v1.Setting) bool { return s.Name == policy.NameDrain }) {
		words = append(words, "drain on")
	}
	for _, s := range given {
		if sources {
			words = append(words, settingWords(s)+" ("+strings.Replace(s.Source, "removal", "chosen here", 1)+")")
		} else {
			words = append(words, settingWords(s))
		}
	}
	if sources && !policy.DrainOff(given) && !slices.ContainsFunc(given, func(s v1.Setting) bool { return s.Name == policy.NameTimeout }) {
		words = append(words, "no timeout")
	}
	return strings.Join(words, ", ")
}

// unsetWords say, for each field of the drain options, which value is in force while it is left alone.
func unsetWords(lead string, s policy.Settings, protect []v1.Protection) map[string]string {
	either := func(is bool, on, off string) string { return lead + map[bool]string{true: on, false: off}[is] }
	words := map[string]string{
		"drain": either(s.Drain, "on", "off"), "surge": either(s.Surge, "on", "off"), "disable-eviction": either(s.DisableEviction, "override", "respect"),
		"wait-for-jobs": either(s.WaitForJobs, "wait", "evict"), "wait-for-do-not-disrupt": either(s.WaitForDoNotDisrupt, "wait", "evict"),
		"drain-timeout": either(s.Timeout > 0, text.Duration(s.Timeout), "no limit"), "volume-timeout": either(s.VolumeTimeout > 0, text.Duration(s.VolumeTimeout), "no limit"),
		"on-timeout":   lead + map[v1.OnTimeout]string{v1.OnTimeoutCancel: "cancel", v1.OnTimeoutDeletePods: "delete pods", v1.OnTimeoutProceed: "delete machine"}[s.OnTimeout],
		"grace-period": lead + "each pod's own", "protect": lead + "nothing",
	}
	if s.GracePeriod != nil {
		words["grace-period"] = lead + text.Duration(*s.GracePeriod)
	}
	if down, data := slices.Contains(protect, v1.ProtectDowntime), slices.Contains(protect, v1.ProtectLocalData); down || data {
		words["protect"] = either(down && data, "both", map[bool]string{true: "downtime", false: "losing local data"}[down])
	}
	return words
}
