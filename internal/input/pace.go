package input

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Amount is a number of machines, or a percentage of a pool's size.
type Amount struct {
	N       int32
	Percent bool
}

// AmountFrom returns a parser of amounts.
func AmountFrom(lowest int32) func(string) (Amount, error) {
	return func(s string) (Amount, error) {
		number, percent := strings.CutSuffix(strings.TrimSpace(s), "%")
		n, err := CountFrom(lowest)(strings.TrimSpace(number))
		if err != nil {
			return Amount{}, fmt.Errorf("%w, or a percentage such as 25%%", err)
		}
		return Amount{n, percent}, nil
	}
}

// Of returns the amount for a pool of some size. A percentage is rounded up, so it errs towards more machines.
func (a Amount) Of(size int32) int32 {
	if !a.Percent {
		return a.N
	}
	hundredths := int64(a.N) * int64(size)
	if hundredths > 0 {
		hundredths += 99
	}
	return int32(max(min(hundredths/100, HighestCount), -HighestCount))
}

// ParseLimit reads a rotation's maxSurge or maxUnavailable.
func ParseLimit(s string) (intstr.IntOrString, error) {
	switch a, err := AmountFrom(0)(s); {
	case err != nil, a.Percent && a.N > 100, a.N > 1000:
		return intstr.IntOrString{}, errors.New("give a count from 0 to 1000, or a percentage from 0% to 100%")
	case a.Percent:
		return intstr.FromString(fmt.Sprintf("%d%%", a.N)), nil
	default:
		return intstr.FromInt32(a.N), nil
	}
}

var inDays = regexp.MustCompile(`(?i)^\s*(\d{1,4})\s*d\s*(.*)$`)

// ParseAge is ParseDuration that also takes days, as in 30d or 1d12h.
func ParseAge(s string) (metav1.Duration, error) {
	if parts := inDays.FindStringSubmatch(s); parts != nil {
		days, _ := strconv.Atoi(parts[1]) // the pattern has only digits there
		s = (time.Duration(days) * 24 * time.Hour).String() + parts[2]
	}
	age, err := ParseDuration(s)
	if err != nil || age.Duration == 0 {
		return age, errors.New("give a time such as 90m, 12h or 30d, above 0 and of at most 365d")
	}
	return age, nil
}

// ParseLabelSelector reads a selector as kubectl takes it, for a manifest. The library's own parser has no form for !=.
func ParseLabelSelector(s string) (*metav1.LabelSelector, error) {
	requirements, err := labels.ParseToRequirements(s)
	if err != nil {
		return nil, err
	}
	operators := map[selection.Operator]metav1.LabelSelectorOperator{
		selection.Equals: metav1.LabelSelectorOpIn, selection.DoubleEquals: metav1.LabelSelectorOpIn, selection.In: metav1.LabelSelectorOpIn,
		selection.NotEquals: metav1.LabelSelectorOpNotIn, selection.NotIn: metav1.LabelSelectorOpNotIn,
		selection.Exists: metav1.LabelSelectorOpExists, selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
	}
	selector := &metav1.LabelSelector{}
	for _, r := range requirements {
		operator, known := operators[r.Operator()]
		if !known {
			return nil, fmt.Errorf("a label cannot be compared with %s", r.Operator())
		}
		selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: r.Key(), Operator: operator, Values: r.ValuesUnsorted()})
	}
	return selector, nil
}
