// Package input parses what people type or paste: lists of names, kubectl's tables,
// and the values of the command line's flags and the dashboard's fields.
package input

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/text"
)

// HighestCount bounds every size and change of size.
const HighestCount = 100_000

// ParseBool reads a switch.
func ParseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("give true or false")
}

// ParseDuration reads a duration that the API can store.
func ParseDuration(s string) (metav1.Duration, error) {
	d, err := text.ParseDuration(s)
	return metav1.Duration{Duration: d}, err
}

// CountFrom returns a parser of whole numbers.
func CountFrom(lowest int32) func(string) (int32, error) {
	return func(s string) (int32, error) {
		n, err := strconv.ParseInt(s, 10, 32)
		if err != nil || n < int64(lowest) || n > HighestCount {
			return 0, fmt.Errorf("give a whole number from %d to %d", lowest, HighestCount)
		}
		return int32(n), nil
	}
}

// ParseChoice reads one of some words, in any letter case.
func ParseChoice[T ~string](s string, choices ...T) (T, error) {
	i := slices.IndexFunc(choices, func(c T) bool { return strings.EqualFold(string(c), strings.TrimSpace(s)) })
	if i < 0 {
		return "", fmt.Errorf("give one of %s", text.Join(choices))
	}
	return choices[i], nil
}

// ParseOnTimeout reads what follows a timeout.
func ParseOnTimeout(s string) (v1.OnTimeout, error) {
	choice, err := ParseChoice(s, v1.OnTimeoutCancel, v1.OnTimeoutDeletePods, v1.OnTimeoutProceed)
	if err != nil {
		return "", fmt.Errorf("%q cannot follow a timeout; %w", s, err)
	}
	return choice, nil
}

// Waive adds guards to those that are waived.
func Waive(waived []v1.Guard, names ...string) ([]v1.Guard, error) {
	for _, name := range names {
		guard, err := ParseChoice(name, v1.WaivableGuards()...)
		if err != nil {
			return nil, fmt.Errorf("%q cannot be waived; these can: %s", name, text.Join(v1.WaivableGuards()))
		}
		if !slices.Contains(waived, guard) {
			waived = append(waived, guard)
		}
	}
	return waived, nil
}

// Protect adds protections to those that are on. Each goes by the name of its guard, or by its name in the API.
func Protect(on []v1.Protection, names ...string) ([]v1.Protection, error) {
	for _, name := range names {
		protection, err := ParseChoice(strings.ReplaceAll(name, "-", ""), v1.ProtectDowntime, v1.ProtectLocalData)
		if err != nil {
			return nil, fmt.Errorf("%q cannot be protected against; give %s or %s", name, v1.GuardDowntime, v1.GuardLocalData)
		}
		if !slices.Contains(on, protection) {
			on = append(on, protection)
		}
	}
	return on, nil
}

// Restrict adds restrictions to those that are on. Each goes by its verb, or by its name in the API.
func Restrict(on []v1.Restriction, names ...string) ([]v1.Restriction, error) {
	for _, name := range names {
		restriction, err := ParseChoice(strings.ReplaceAll(name, "-", ""), v1.Restrictions()...)
		if err != nil {
			return nil, fmt.Errorf("%q cannot be restricted; give override-budgets, waive-guards, control-plane or delete-pool", name)
		}
		if !slices.Contains(on, restriction) {
			on = append(on, restriction)
		}
	}
	return on, nil
}
