package fleet

import (
	"fmt"
	"slices"

	"github.com/nodeshed/nodeshed/internal/text"
)

// InputError is a mistake in what was asked for: a name that matches nothing or
// more than one thing, or a value that cannot be used. Asking again does not help.
type InputError struct{ msg string }

func (e *InputError) Error() string { return e.msg }

// BadInput returns an InputError. It clips what the format quotes with %q, since that is the input.
func BadInput(format string, args ...any) error {
	args = slices.Clone(args)
	for i, arg := range args {
		if s, ok := arg.(string); ok {
			args[i] = clipped(s)
		}
	}
	return &InputError{fmt.Sprintf(format, args...)}
}

// longestName leaves any name of Kubernetes' whole.
const longestName = 300

type clipped string

func (c clipped) Format(f fmt.State, verb rune) {
	s := string(c)
	if verb == 'q' {
		s = text.Clip(s, longestName)
	}
	fmt.Fprintf(f, fmt.FormatString(f, verb), s)
}
