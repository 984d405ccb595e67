package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"

	"golang.org/x/term"

	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/text"
)

func (a *app) interactive() bool {
	in, ok := a.in.(*os.File)
	return ok && term.IsTerminal(int(in.Fd()))
}

var errNotConfirmed = exitWith(exitFailed, "Not confirmed; nothing was changed.")

func (a *app) confirm(ctx context.Context, yes bool, question, name string) error {
	if yes {
		return nil
	}
	if !a.interactive() {
		return usage("there is no terminal to ask on; give --yes to go ahead")
	}
	accepted, prompt := []string{"y", "yes"}, question+" [y/N] "
	if name != "" {
		accepted, prompt = []string{name}, fmt.Sprintf("This cannot be undone. Type %s to go ahead: ", name)
	}
	fmt.Fprint(a.err, text.Plain(prompt))
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.in).ReadString('\n') // no answer is a no
		answer <- line
	}()
	select {
	case <-ctx.Done():
		return exitWith(exitInterrupted, "Interrupted; nothing was changed.")
	case line := <-answer:
		if !slices.ContainsFunc(accepted, func(word string) bool { return request.NameMatches(line, word) }) {
			return errNotConfirmed
		}
	}
	return nil
}
