// Package window tells whether a maintenance window is open, and when the next one opens.
//
// A window goes by the wall clock of its zone. So it lacks the hour that daylight saving skips, and has the repeated hour twice.
package window

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

const minutesPerDay = 24 * 60

// Schedule is some windows that have been checked. An empty one is always open.
type Schedule []span

type span struct {
	// days is indexed by time.Weekday. start and length are in minutes.
	days          [7]bool
	start, length int
	zone          *time.Location
}

// Compile checks windows. Its error starts with the field at fault, as in windows[0].timeZone.
func Compile(windows v1.Windows) (Schedule, error) {
	var schedule Schedule
	for i, w := range windows {
		s, err := compile(w)
		if err != nil {
			return nil, fmt.Errorf("windows[%d].%w", i, err)
		}
		schedule = append(schedule, s)
	}
	return schedule, nil
}

func compile(w v1.Window) (s span, err error) {
	for day := range s.days {
		s.days[day] = len(w.Days) == 0
	}
	for _, name := range w.Days {
		day, err := weekday(name)
		if err != nil {
			return s, fmt.Errorf("days: %w", err)
		}
		s.days[day] = true
	}
	if s.start, err = minuteOfDay(w.Start); err != nil || s.start == minutesPerDay {
		return s, fmt.Errorf("start: %q is not a time of day, such as 22:00", w.Start)
	}
	end, err := minuteOfDay(w.End)
	if err != nil {
		return s, fmt.Errorf("end: %q is not a time of day, such as 04:00", w.End)
	}
	s.length = end - s.start
	if s.length <= 0 {
		s.length += minutesPerDay
	}
	if s.zone, err = loadZone(w.TimeZone); err != nil {
		return s, fmt.Errorf("timeZone: %w", err)
	}
	return s, nil
}

func weekday(name string) (time.Weekday, error) {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if strings.EqualFold(name, day.String()) || strings.EqualFold(name, day.String()[:3]) {
			return day, nil
		}
	}
	return 0, fmt.Errorf("%q is not a day of the week, such as Sat", name)
}

var timeOfDay = regexp.MustCompile(`^(?:([01]?\d|2[0-3]):([0-5]\d)|(24):(00))$`)

func minuteOfDay(s string) (int, error) {
	parts := timeOfDay.FindStringSubmatch(s)
	if parts == nil {
		return 0, strconv.ErrSyntax
	}
	hour, _ := strconv.Atoi(parts[1] + parts[3]) // the pattern has only digits there
	minute, _ := strconv.Atoi(parts[2] + parts[4])
	return hour*60 + minute, nil
}

// sinceStart returns the wall clock's minutes since the start's time of day last came, and whether the window opened on that day.
func (s span) sinceStart(t time.Time) (minutes int, opened bool) {
	t = t.In(s.zone)
	day := t.Weekday()
	minutes = t.Hour()*60 + t.Minute() - s.start
	if minutes < 0 {
		minutes, day = minutes+minutesPerDay, (day+6)%7
	}
	return minutes, s.days[day]
}

func (s span) open(t time.Time) bool {
	minutes, opened := s.sinceStart(t)
	return opened && minutes < s.length
}

// next looks at each moment at which the window can open: at its start, or when the clocks change.
func (s span) next(t time.Time) time.Time {
	for !s.open(t) {
		minutes, _ := s.sinceStart(t)
		_, change := t.In(s.zone).ZoneBounds()
		next := t.Truncate(time.Minute).Add(time.Duration(minutesPerDay-minutes) * time.Minute)
		// On the last day of a leap year, Go may give a change that is not ahead.
		if change.After(t) && change.Before(next) {
			next = change
		}
		t = next
	}
	return t.In(s.zone)
}

// Open reports whether a machine may start.
func (s Schedule) Open(now time.Time) bool {
	return len(s) == 0 || slices.ContainsFunc(s, func(s span) bool { return s.open(now) })
}

// Next returns the first moment from now on at which it is open, in the zone of the window that is.
func (s Schedule) Next(now time.Time) time.Time {
	next := now
	for i, span := range s {
		if opens := span.next(now); i == 0 || opens.Before(next) {
			next = opens
		}
	}
	return next
}

// Moment words the opening of a window.
func Moment(t time.Time) string { return t.Format("Mon 2006-01-02 15:04 MST") }
