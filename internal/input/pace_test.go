package input

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPaceValues(t *testing.T) {
	ofTen := func(s string) (any, error) {
		a, err := AmountFrom(-HighestCount)(s)
		return a.Of(10), err
	}
	limit := func(s string) (any, error) {
		value, err := ParseLimit(s)
		return value.String(), err
	}
	age := func(s string) (any, error) {
		value, err := ParseAge(s)
		return value.Duration, err
	}
	selector := func(s string) (any, error) {
		value, err := ParseLabelSelector(s)
		return metav1.FormatLabelSelector(value), err
	}
	for _, c := range []struct {
		parse       func(string) (any, error)
		typed, want string
	}{
		{ofTen, "3", "3"}, {ofTen, "25%", "3"}, {ofTen, " 150 % ", "15"}, {ofTen, "-25%", "-2"}, {ofTen, "-5%", "0"}, {ofTen, "2.5%", "or a percentage such as 25%"},
		{limit, "0", "0"}, {limit, "025 %", "25%"}, {limit, "101%", "give a count"}, {limit, "-1", "give a count"}, {limit, "half", "give a count"},
		{age, "30D", "720h0m0s"}, {age, "1d 12h", "36h0m0s"}, {age, "90m", "1h30m0s"}, {age, "366d", "at most 365d"}, {age, "0d", "above 0"}, {age, "30", "give a time"},
		{selector, "a!=b,c", "a notin (b),c"}, {selector, "a>1", "cannot be compared"},
	} {
		value, err := c.parse(c.typed)
		if (err == nil && fmt.Sprint(value) != c.want) || (err != nil && (len(c.want) < 7 || !strings.Contains(err.Error(), c.want))) {
			t.Errorf("%q gives %v and %v, want %s", c.typed, value, err, c.want)
		}
	}
}
