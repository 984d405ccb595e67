package fleet

import "fmt"

// InputError is a mistake in what was asked for: a name that matches nothing or
// more than one thing, or a value that cannot be used. Asking again does not help.
type InputError struct{ msg string }

func (e *InputError) Error() string { return e.msg }

// BadInput returns an InputError.
func BadInput(format string, args ...any) error { return &InputError{fmt.Sprintf(format, args...)} }
