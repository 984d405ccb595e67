package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/text"
)

// The exit codes are a contract.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitRefused     = 3
	exitBlocked     = 4
	exitRunning     = 5
	exitInterrupted = 130
)

// maxErrorLength keeps input that an error quotes from flooding the terminal.
const maxErrorLength = 4096

// exitError ends a command with a code. Its message is printed as it is.
type exitError struct {
	code    int
	message string
}

func (e *exitError) Error() string { return e.message }

func exitWith(code int, format string, args ...any) error {
	return &exitError{code, fmt.Sprintf(format, args...)}
}

func usage(format string, args ...any) error { return exitWith(exitUsage, "error: "+format, args...) }

// exit prints an error as one line, and returns its code.
func (a *app) exit(ctx context.Context, err error) int {
	if err == nil {
		return 0
	}
	if ctx.Err() != nil && a.err.IsTerminal() {
		a.err.Say("") // past the terminal's ^C
	}
	if e, ok := errors.AsType[*exitError](err); ok {
		a.err.Say("%s", text.Clip(e.message, maxErrorLength))
		return e.code
	}
	if ctx.Err() != nil {
		a.err.Say("Interrupted.")
		return exitInterrupted
	}
	var badInput *fleet.InputError
	var refused *request.Refused
	var network *url.Error
	code, message := exitFailed, err.Error()
	switch {
	case errors.As(err, &badInput), apierrors.IsInvalid(err):
		code = exitUsage
	case errors.As(err, &refused):
		code = exitRefused
	case apierrors.IsForbidden(err):
		message = "missing permission: " + message
	case errors.As(err, &network) && !errors.Is(err, request.ErrWorkload):
		if u, parseErr := url.Parse(network.URL); parseErr == nil {
			message = fmt.Sprintf("cannot reach the cluster at %s: %v; check --context and KUBECONFIG", u.Host, network.Err)
		}
	}
	a.err.Say("error: %s", text.Clip(message, maxErrorLength))
	return code
}
