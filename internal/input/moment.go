package input

import (
	"fmt"
	"strings"
	"time"
)

// ParseMoment reads a date, a time in RFC 3339, or an age such as 7d. A date is in now's time zone, and stands for its start, or for its end if last is set.
func ParseMoment(s string, now time.Time, last bool) (time.Time, error) {
	s = strings.TrimSpace(s)
	if day, err := time.ParseInLocation(time.DateOnly, s, now.Location()); err == nil && last {
		return day.AddDate(0, 0, 1), nil
	} else if err == nil {
		return day, nil
	}
	if at, err := time.Parse(time.RFC3339, strings.ToUpper(s)); err == nil {
		return at, nil
	}
	if age, err := ParseAge(s); err == nil {
		return now.Add(-age.Duration), nil
	}
	return time.Time{}, fmt.Errorf("%q is no time; give a date such as 2026-03-31, a time such as 2026-03-31T22:00:00Z, or an age such as 7d", s)
}
