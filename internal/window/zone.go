package window

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // the operator's image has no zone files
)

var (
	zoneName = regexp.MustCompile(`^[A-Za-z][-+\w]*(/[-+\w]+)*$`)
	zoneWord = regexp.MustCompile(`[a-z]+`)

	// oddWords are those of the zones' names that do not just start with a capital.
	oddWords = strings.Fields(`of au es ACT AST ADT CDT CET CHAT CST EDT EET EST GB GMT HST LHI MDT MET MST NSW NZ PDT PRC PST ROC ROK SU UCT US UTC WET
		BajaNorte BajaSur ComodRivadavia DeNoronha DumontDUrville EasterIsland IN McMurdo`)

	// zones spares each decision the parsing of a zone's file. It holds only zones that exist.
	zones sync.Map
)

// loadZone takes a name in any letter case, which Go and most file systems do not.
func loadZone(typed string) (*time.Location, error) {
	if typed == "" {
		return time.UTC, nil
	}
	name := zoneWord.ReplaceAllStringFunc(strings.ToLower(typed), func(word string) string {
		for _, odd := range oddWords {
			if strings.EqualFold(word, odd) {
				return odd
			}
		}
		return strings.ToUpper(word[:1]) + word[1:]
	})
	if known, ok := zones.Load(name); ok {
		return known.(*time.Location), nil
	}
	// Local would mean one zone to the command line, and another to the operator.
	if zoneName.MatchString(name) && name != "Local" {
		if zone, err := time.LoadLocation(name); err == nil {
			zones.Store(name, zone)
			return zone, nil
		}
	}
	return nil, fmt.Errorf("%q is not a time zone, such as Europe/Berlin or UTC", typed)
}
