package window

import (
	"archive/zip"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

func schedule(t *testing.T, lines ...string) Schedule {
	t.Helper()
	var windows v1.Windows
	for _, line := range lines {
		w, err := Parse(line)
		if err != nil {
			t.Fatal(err)
		}
		windows = append(windows, w)
	}
	s, err := Compile(windows)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Berlin's clocks go from 02:00 to 03:00 on Sunday 28 March 2027, and from 03:00 to 02:00 on Sunday 31 October.
func TestAClockThatIsSteppedThroughAWeekend(t *testing.T) {
	const plain, spring, autumn = "2027-01-08", "2027-03-26", "2027-10-29"
	for name, c := range map[string]struct {
		friday  string
		windows []string
		// open has the times in UTC at which it opens and closes.
		open string
	}{
		"across midnight":            {plain, []string{"Sat,Sun 22:00-04:00 Europe/Berlin"}, "Sat 21:00 Sun 03:00 Sun 21:00 Mon 03:00"},
		"until midnight":             {plain, []string{"sat 22:00-24:00"}, "Sat 22:00 Sun 00:00"},
		"a whole day":                {plain, []string{"SUNDAY 6:00-6:00"}, "Sun 06:00 Mon 06:00"},
		"a day that UTC is not in":   {plain, []string{"Mon 01:00-02:00 pacific/auckland"}, "Sun 12:00 Sun 13:00"},
		"two that overlap":           {plain, []string{"Sat 10:00-12:00", "Sat 12:00-14:00 europe/berlin"}, "Sat 10:00 Sat 13:00"},
		"an hour shorter in spring":  {spring, []string{"Sat 22:00-04:00 Europe/Berlin"}, "Sat 21:00 Sun 02:00"},
		"a start that is skipped":    {spring, []string{"Sun 02:30-04:00 Europe/Berlin"}, "Sun 01:00 Sun 02:00"},
		"a window that is skipped":   {spring, []string{"Sat-Mon 02:15-02:45 Europe/Berlin"}, "Sat 01:15 Sat 01:45 Mon 00:15 Mon 00:45"},
		"the day after spring":       {spring, []string{"Sat,Sun 12:00-13:00 Europe/Berlin"}, "Sat 11:00 Sat 12:00 Sun 10:00 Sun 11:00"},
		"an hour longer in autumn":   {autumn, []string{"Sat 22:00-04:00 Europe/Berlin"}, "Sat 20:00 Sun 03:00"},
		"a window that is repeated":  {autumn, []string{"Sun 02:15-02:45 Europe/Berlin"}, "Sun 00:15 Sun 00:45 Sun 01:15 Sun 01:45"},
		"an end in the second round": {autumn, []string{"Sun 01:00-02:30 Europe/Berlin"}, "Sat 23:00 Sun 00:30 Sun 01:00 Sun 01:30"},
	} {
		t.Run(name, func(t *testing.T) {
			s := schedule(t, c.windows...)
			start, _ := time.Parse(time.DateOnly, c.friday)
			clock, was := clocktesting.NewFakeClock(start.Add(12*time.Hour)), false
			var changes []string
			var foretold []time.Time
			for ; clock.Since(start) < 84*time.Hour; clock.Step(time.Minute) {
				now := clock.Now()
				open := s.Open(now)
				if open != was {
					changes, was = append(changes, now.Format("Mon 15:04")), open
				}
				if foretold = append(foretold, s.Next(now.Add(-time.Second))); !open {
					continue
				}
				// Every answer since it was last open has named this moment.
				for _, next := range foretold {
					if next.Sub(now).Abs() > time.Second && next.After(now.Add(-time.Duration(len(foretold))*time.Minute+time.Minute)) {
						t.Fatalf("it opened at %s, and Next said %s", now, next)
					}
				}
				foretold = nil
			}
			if got := strings.Join(changes, " "); got != c.open {
				t.Errorf("it opens and closes at %s, want %s", got, c.open)
			}
		})
	}
}

func TestParse(t *testing.T) {
	for typed, want := range map[string]string{
		"Sat,Sun 22:00-04:00 Europe/Berlin":         "Sat,Sun 22:00-04:00 Europe/Berlin",
		" saturday, SUN,sat  22:00 - 04:00 utc\r\n": "Sat,Sun 22:00-04:00 UTC",
		"fri - mon 1:00–2:00 AMERICA/NEW_YORK":      "Fri,Sat,Sun,Mon 1:00-2:00 America/New_York",
		"22:00-04:00":                               "22:00-04:00 UTC",
		"Caturday 22:00-04:00":                      `days: "Caturday" is not a day of the week, such as Sat`,
		"Mon- 22:00-04:00":                          `days: "" is not a day of the week, such as Sat`,
		"Sat 24:00-04:00":                           `start: "24:00" is not a time of day, such as 22:00`,
		"Sat 22:00-4":                               `end: "4" is not a time of day, such as 04:00`,
		"Sat 22:00-04:00 Europe/Bonn":               `timeZone: "Europe/Bonn" is not a time zone, such as Europe/Berlin or UTC`,
		"Sat 22:00-04:00 local":                     `timeZone: "local" is not a time zone, such as Europe/Berlin or UTC`,
		"Sat 22:00-04:00 ../UTC":                    `timeZone: "../UTC" is not a time zone, such as Europe/Berlin or UTC`,
		"weekends":                                  "give days, a start, an end and a time zone, as in 'Sat,Sun 22:00-04:00 Europe/Berlin'",
	} {
		w, err := Parse(typed)
		got := Format(v1.Windows{w})[0]
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q gives %s, want %s", typed, got, want)
		}
	}
}

func TestCompileNamesTheField(t *testing.T) {
	_, err := Compile(v1.Windows{{Start: "1:00", End: "2:00"}, {Start: "1:00", End: "2:00", TimeZone: "Mars"}})
	if err == nil || !strings.HasPrefix(err.Error(), "windows[1].timeZone: ") {
		t.Errorf("got %v", err)
	}
}

func TestEveryZoneIsFoundInAnyLetterCase(t *testing.T) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	files, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(root)), "lib", "time", "zoneinfo.zip"))
	if err != nil {
		t.Fatal(err)
	}
	defer files.Close()
	for _, f := range files.File {
		if zone, err := loadZone(strings.ToUpper(f.Name)); err != nil || zone.String() != f.Name {
			t.Errorf("%s gives %v and %v", f.Name, zone, err)
		}
	}
}

func TestTheNextWindowIsFoundAcrossTheEndOfALeapYear(t *testing.T) {
	if got := Moment(schedule(t, "Tue 22:00-04:00 Europe/Berlin").Next(time.Date(2040, 12, 30, 12, 0, 0, 0, time.UTC))); got != "Tue 2041-01-01 22:00 CET" {
		t.Errorf("got %s", got)
	}
}
