package window

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

var (
	oneLine   = regexp.MustCompile(`^\s*([^\d]*?)\s*(\d[\d:]*)\s*[-–]\s*(\d[\d:]*)\s*(\S*)\s*$`)
	dayRanges = regexp.MustCompile(`\s*[-–]\s*`)
)

// Parse reads a window as people type it: "Sat,Sun 22:00-04:00 Europe/Berlin". The days, which may be
// a range such as Mon-Fri, and the zone can be left out. The result has each day once, and the zone's own spelling.
func Parse(line string) (v1.Window, error) {
	parts := oneLine.FindStringSubmatch(line)
	if parts == nil {
		return v1.Window{}, errors.New("give days, a start, an end and a time zone, as in 'Sat,Sun 22:00-04:00 Europe/Berlin'")
	}
	w := v1.Window{Start: parts[2], End: parts[3], TimeZone: parts[4]}
	seen := map[time.Weekday]bool{}
	for days := range strings.FieldsSeq(strings.ReplaceAll(dayRanges.ReplaceAllString(parts[1], "-"), ",", " ")) {
		first, last, err := dayRange(days)
		if err != nil {
			return w, fmt.Errorf("days: %w", err)
		}
		for day, more := first, true; more; day, more = (day+1)%7, day != last {
			if !seen[day] {
				w.Days, seen[day] = append(w.Days, day.String()[:3]), true
			}
		}
	}
	s, err := compile(w)
	if err == nil && w.TimeZone != "" {
		w.TimeZone = s.zone.String()
	}
	return w, err
}

func dayRange(days string) (first, last time.Weekday, err error) {
	from, to, ranged := strings.Cut(days, "-")
	if first, err = weekday(from); err != nil || !ranged {
		return first, first, err
	}
	last, err = weekday(to)
	return first, last, err
}

// Format writes windows as Parse reads them.
func Format(windows v1.Windows) (lines []string) {
	for _, w := range windows {
		zone := w.TimeZone
		if zone == "" {
			zone = "UTC"
		}
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s-%s %s", strings.Join(w.Days, ","), w.Start, w.End, zone)))
	}
	return lines
}
