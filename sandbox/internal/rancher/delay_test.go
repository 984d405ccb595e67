package rancher

import (
	"testing"
	"time"
)

func TestAChangeIsPassedOnOnceItHasStoodForTheDelay(t *testing.T) {
	line, began := &delayLine{passed: map[string]Pool{}}, time.Unix(0, 0)
	const gone = -1
	for _, step := range []struct {
		second, quantity, passed int32
		next                     time.Duration
	}{
		{0, 3, gone, 10 * time.Second}, {10, 3, 3, 0},
		{11, 2, 3, 10 * time.Second}, {15, 1, 3, 10 * time.Second}, {21, 1, 3, 4 * time.Second}, {25, 1, 1, 0},
		{26, gone, 1, 10 * time.Second}, {36, gone, gone, 0},
	} {
		pools := []Pool{{Name: "a", Quantity: &step.quantity}}
		if step.quantity == gone {
			pools = nil
		}
		next, passed := line.advance(pools, began.Add(time.Duration(step.second)*time.Second), 10*time.Second), int32(gone)
		if p, ok := line.passed["a"]; ok {
			passed = *p.Quantity
		}
		if next != step.next || passed != step.passed {
			t.Errorf("at %d s it has passed on %d and waits %s, want %d and %s", step.second, passed, next, step.passed, step.next)
		}
	}
}
