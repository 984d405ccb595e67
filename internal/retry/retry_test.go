package retry

import (
	"context"
	"errors"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestTheLastAnswerStands(t *testing.T) {
	conflict := apierrors.NewConflict(schema.GroupResource{}, "", nil)
	for _, answers := range [][]error{{nil}, {conflict, nil}, {context.Canceled}, {conflict, context.DeadlineExceeded}, slices.Repeat([]error{conflict}, backoff.Steps)} {
		tries := 0
		err := OnConflict(func() error { tries++; return answers[tries-1] })
		if tries != len(answers) || !errors.Is(err, answers[tries-1]) {
			t.Errorf("%v: got %v after %d tries", answers, err, tries)
		}
	}
}
