package cloud

import (
	"io"
	"strings"
	"testing"
)

func TestQuorumIsLostBelowAMajority(t *testing.T) {
	for name, tc := range map[string]struct{ steps, lostBy string }{
		"members leave down to one":               {"+a +b +c -a -b", ""},
		"the last member leaves":                  {"+a -a", "a"},
		"one of three fails":                      {"+a +b +c !a", ""},
		"the failed member leaves":                {"+a +b +c !a -a !a", ""},
		"a healthy one leaves beside a failure":   {"+a +b +c !a -b", "b"},
		"one of two fails":                        {"+a +b !b", "b"},
		"a loss is recorded once":                 {"+a +b +c !a !b !c", "b"},
		"a second loss after quorum has returned": {"+a +b !a +c !c", "ac"},
	} {
		e := &Etcd{ledger: NewLedger(io.Discard)}
		vms := map[string]*vm{}
		for step := range strings.FieldsSeq(tc.steps) {
			var err error
			switch machine := step[1:]; step[0] {
			case '+':
				vms[machine] = &vm{machine: machine}
				e.join(vms[machine])
			case '-':
				_, err = e.Leave(t.Context(), machine)
			case '!':
				err = e.fail(vms[machine])
			}
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
		}
		var lostBy string
		for _, entry := range e.ledger.Entries() {
			if entry.Event == QuorumLost {
				lostBy += entry.Machine
			}
		}
		if lostBy != tc.lostBy {
			t.Errorf("%s: quorum lost by %q, want %q", name, lostBy, tc.lostBy)
		}
	}
}
