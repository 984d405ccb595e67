package crd

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/nodeshed/nodeshed/internal/text"
)

// Duration is a metav1.Duration that does not fail the list that it is in. A CRD accepts any string for one, and often null.
type Duration struct {
	time.Duration
	// Invalid is what stood there, if that was no duration.
	Invalid string
}

// UnmarshalJSON implements json.Unmarshaler.
func (d *Duration) UnmarshalJSON(data []byte) error {
	*d = Duration{}
	var value *string
	err := json.Unmarshal(data, &value)
	if err == nil && value != nil {
		d.Duration, err = time.ParseDuration(*value)
	}
	if err != nil {
		d.Invalid = text.Clip(string(data), 50)
	}
	return nil
}

// Problem says what is wrong with the duration, if anything, given where it stands.
func (d Duration) Problem(field, object string) string {
	if d.Invalid == "" {
		return ""
	}
	return fmt.Sprintf("%s of %s is %s, which is not a duration such as 90m or 24h; correct it", field, object, d.Invalid)
}
