package cli

import "testing"

// These end before the kubeconfig is read, and so before anything listens.
func TestBadProviderFlagsExit2(t *testing.T) {
	const good = "operator --autoscaler-listen 127.0.0.1:0 --autoscaler-cluster fleet/prod"
	for name, c := range map[string]struct{ line, says string }{
		"no TLS off loopback":     {"operator --autoscaler-listen :8086 --autoscaler-cluster fleet/prod", "needs mutual TLS"},
		"no address":              {"operator --autoscaler-cluster fleet/prod", "needs an address"},
		"no cluster":              {"operator --autoscaler-listen 127.0.0.1:0", "NAMESPACE/NAME"},
		"no namespace":            {"operator --autoscaler-listen 127.0.0.1:0 --autoscaler-cluster prod", "NAMESPACE/NAME"},
		"another namespace":       {good + " -n other", "leaves out"},
		"marks are stale at once": {good + " --autoscaler-stale-after 0s", "some time"},
	} {
		t.Run(name, func(t *testing.T) { expectOneLine(t, c.line, 2, c.says) })
	}
	expectOneLine(t, good, 1, "reading the kubeconfig")
}
