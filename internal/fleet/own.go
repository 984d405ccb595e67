package fleet

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
)

// OwnCluster is the name of the cluster that nodeshed is connected to. It is in the operator's namespace.
const OwnCluster = "in-cluster"

const processPrefix = "process-"

// NewProcessUID returns the UID of a drain that runs in a command's own process.
func NewProcessUID() types.UID { return types.UID(processPrefix + rand.String(12)) }

// InProcess reports whether a removal runs in a command's own process, and so has no NodeRemoval.
func InProcess(removal types.UID) bool { return strings.HasPrefix(string(removal), processPrefix) }
