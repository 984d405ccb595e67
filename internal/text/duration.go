package text

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

const longestDuration = 8760 * time.Hour

var (
	bareNumber = regexp.MustCompile(`^\d+(\.\d+)?$`)
	// Without its space, "1 5m" would be a quarter of an hour.
	splitNumber = regexp.MustCompile(`[\d.] [\d.]`)
)

// Duration writes 5m rather than 5m0s.
func Duration(d time.Duration) string {
	s := d.String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

// ParseDuration reads a duration as people type it.
func ParseDuration(typed string) (time.Duration, error) {
	s := strings.ToLower(strings.Join(strings.Fields(typed), " "))
	d, err := time.ParseDuration(strings.ReplaceAll(s, " ", ""))
	// Zero means no limit, so nothing else may be rounded to it.
	rounded := d%time.Millisecond != 0 || d == 0 && strings.ContainsAny(s, "123456789")
	switch {
	case err != nil && bareNumber.MatchString(s):
		return 0, fmt.Errorf("give a unit, as in %ss or %[1]sm", s)
	case err != nil, splitNumber.MatchString(s), d < 0, d > longestDuration, rounded:
		return 0, errors.New("give a duration such as 90s, 5m or 1h30m, of at most 8760h")
	}
	return d, nil
}

// Age says how long ago something was, as kubectl does. Another machine's clock may be ahead, so it is never below zero.
func Age(then, now time.Time) string { return duration.HumanDuration(max(now.Sub(then), 0)) }
