package platform

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/go-logr/logr/funcr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodeshed/nodeshed/internal/fleet"
)

type protocol struct {
	wait fleet.Wait
	err  error
}

func (protocol) pause(ctx context.Context) (fleet.Wait, error) {
	log.FromContext(ctx).Info("wrote")
	return fleet.Wait{}, nil
}

func (p protocol) awaitPause(context.Context) (fleet.Wait, error) { return p.wait, p.err }

func (p protocol) lower(ctx context.Context) (fleet.Wait, error) { return p.pause(ctx) }

func TestRunStopsAtTheFirstWaitOrErrorAndNamesEachStep(t *testing.T) {
	paused, lowered := `"level"=0 "msg"="wrote" "step"="pause"`, `"level"=0 "msg"="wrote" "step"="lower"`
	for p, want := range map[*protocol][]string{
		{}:                              {paused, lowered},
		{wait: fleet.Wait{For: "it"}}:   {paused},
		{err: errors.New("a conflict")}: {paused},
	} {
		var got []string
		ctx := log.IntoContext(t.Context(), funcr.New(func(_, line string) { got = append(got, line) }, funcr.Options{}))
		wait, err := Run(ctx, p.pause, p.awaitPause, p.lower)
		if !slices.Equal(got, want) || wait.For != p.wait.For || !errors.Is(err, p.err) {
			t.Errorf("%+v: logged %q, and returned %v and %v", p, got, wait, err)
		}
	}
}
