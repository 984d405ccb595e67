package fleet

// Capability says whether nodeshed can do one thing to a cluster or a pool. The zero value is supported.
type Capability struct {
	unsupported bool
	reason      string
}

// Unsupported is a capability that is lacking. People are shown the reason, so it says what to do instead.
func Unsupported(reason string) Capability { return Capability{unsupported: true, reason: reason} }

// Supported reports whether nodeshed can do it.
func (c Capability) Supported() bool { return !c.unsupported }

// Reason says why it cannot.
func (c Capability) Reason() string { return c.reason }
