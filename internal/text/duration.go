package text

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const longestDuration = 8760 * time.Hour

// ParseDuration reads a duration as people type it.
func ParseDuration(s string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(s, " ", "")))
	if _, notNumber := strconv.ParseFloat(s, 64); err != nil && notNumber == nil {
		return 0, fmt.Errorf("give a unit, as in %ss or %[1]sm", s)
	}
	if err != nil || d < 0 || d > longestDuration || d%time.Millisecond != 0 {
		return 0, errors.New("give a duration such as 90s, 5m or 1h30m, of at most 8760h")
	}
	return d, nil
}
