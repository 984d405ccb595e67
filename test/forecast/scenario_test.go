package forecast

import (
	"fmt"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const (
	deployment  = "Deployment"
	statefulSet = "StatefulSet"
	daemonSet   = "DaemonSet"
	job         = "Job"
	barePod     = "Pod"

	byHost = "hostname"
	byZone = "zone"

	// Volumes are reached from every node, from one zone, or from one node.
	anywhere = "network"
	zonal    = "zonal"
	local    = "local"

	nodeMilliCPU = 4000
	nodeMiB      = 16384
)

var (
	poolSizes = []int{4, 5, 6}
	zones     = []string{"zone-a", "zone-b", "zone-c"}
)

// scenario is one random cluster and what is asked of it. The seed and its number fix it,
// but not where the scheduler puts its pods. Nodes are given by their index.
type scenario struct {
	Number int
	// Requests come one after the other, since a cluster costs more to build than to drain. The first leaves its nodes in place.
	Requests        [2]request `json:"-"`
	Surge           bool       `json:",omitempty"`
	DisableEviction bool       `json:",omitempty"`
	MaxParallel     int        `json:",omitempty"`
	// Load is the share of the pool that the pods request, in percent.
	Load        int
	VolumeLimit int32 `json:",omitempty"`
	// KeepPending keeps the pods that find no node from the start. Otherwise their workloads shrink.
	KeepPending bool `json:",omitempty"`
	// SharedBudget is the bound of a budget over the workloads that are Shared.
	SharedBudget string      `json:",omitempty"`
	Nodes        []node      `json:"-"`
	Workloads    []*workload `json:"-"`
}

type request struct {
	Action  string
	Targets []int
}

type node struct {
	Zone              string
	Cordoned, Tainted bool `json:",omitempty"`
	// Early closes the node before the pods come, and not after.
	Early bool `json:",omitempty"`
}

type workload struct {
	Name, Kind    string
	Replicas      int32
	MilliCPU, MiB int64
	StartSeconds  float64
	Budget        string `json:",omitempty"`
	Shared        bool   `json:",omitempty"`
	HPA           bool   `json:",omitempty"`
	// TwoRevisions holds a Deployment in the middle of a rollout.
	TwoRevisions bool `json:",omitempty"`
	OrderedReady bool `json:",omitempty"`
	NoRetries    bool `json:",omitempty"`
	CrashLoops   bool `json:",omitempty"`
	EmptyDir     bool `json:",omitempty"`
	Tolerates    bool `json:",omitempty"`
	// Prefers draws the pods to one node. Left alone, the scheduler rarely puts every replica on a target.
	Prefers      *int     `json:",omitempty"`
	AvoidsZone   string   `json:",omitempty"`
	HostPort     int32    `json:",omitempty"`
	Spread       []spread `json:",omitempty"`
	Affinity     *term    `json:",omitempty"`
	AntiAffinity *term    `json:",omitempty"`
	Volume       string   `json:",omitempty"`
	Claims       int      `json:",omitempty"`
	// FirstVolumeAt is the node that reaches the first replica's volumes. The next replica has the next node.
	FirstVolumeAt int `json:",omitempty"`
}

type spread struct {
	By                                   string
	MaxSkew                              int32
	MinDomains                           int32                      `json:",omitempty"`
	NodeTaintsPolicy, NodeAffinityPolicy corev1.NodeInclusionPolicy `json:",omitempty"`
	MatchLabelKeys                       bool                       `json:",omitempty"`
}

type term struct {
	By, App        string
	MatchLabelKeys bool `json:",omitempty"`
}

type dice struct{ *rand.Rand }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func oneOf[T any](d dice, values ...T) T { return values[d.IntN(len(values))] }

func poolSizeOf(number int) int { return poolSizes[number%len(poolSizes)] }

func draw(seed uint64, number int) *scenario {
	d, size := dice{rand.New(rand.NewPCG(seed, uint64(number)))}, poolSizeOf(number)
	s := &scenario{Number: number, Surge: d.chance(25), KeepPending: d.chance(15), Load: 20 + d.IntN(60)}
	s.DisableEviction = !s.Surge && d.chance(10)
	order := d.Perm(size)
	s.Requests = [2]request{{"drain", order[:1+d.IntN(2)]}, {"drain", order[2 : 3+d.IntN(2)]}}
	switch n := d.IntN(100); {
	case n < 22:
		s.Requests[1].Action = "remove"
	case n < 34:
		s.Requests[1], s.MaxParallel = request{"replace", order[2:4]}, 1
	}
	// A replacement has only what its pool gives it: any of the pool's zones, no CSINode, and no label of the lane's.
	zoneCount := len(zones)
	if !s.replaces() {
		zoneCount -= d.IntN(2)
		if d.chance(16) {
			s.VolumeLimit = 1 + d.Int32N(2)
		}
	}
	for i := range size {
		n := node{Zone: zones[i%zoneCount], Cordoned: d.chance(6), Tainted: d.chance(8)}
		n.Early = (n.Cordoned || n.Tainted) && d.chance(40)
		s.Nodes = append(s.Nodes, n)
	}
	if d.chance(25) {
		s.add(daemonSet, int32(size)).Tolerates = d.chance(70)
	}
	for range 4 + d.IntN(3) {
		s.drawWorkload(d)
	}
	s.drawSharedBudget(d)
	s.drawRequests(d)
	return s
}

// add names a workload after its case, since a lane keeps its namespace.
func (s *scenario) add(kind string, replicas int32) *workload {
	w := &workload{Name: fmt.Sprintf("%s%c", s.prefix(), 'a'+len(s.Workloads)), Kind: kind, Replicas: replicas}
	s.Workloads = append(s.Workloads, w)
	return w
}

func (s *scenario) prefix() string { return fmt.Sprintf("case%d-", s.Number) }

func (s *scenario) replaces() bool { return s.Requests[1].Action == "replace" }

func (w *workload) serves() bool { return w.Kind == deployment || w.Kind == statefulSet }

func (s *scenario) drawWorkload(d dice) {
	var w *workload
	switch n := d.IntN(100); {
	case n < 7:
		w = s.add(barePod, 1)
	case n < 14:
		w = s.add(job, 1+d.Int32N(2))
		w.NoRetries = d.chance(30)
	case n < 38 || s.VolumeLimit > 0 && n < 60:
		w = s.add(statefulSet, oneOf[int32](d, 1, 2, 3, 3))
		w.OrderedReady = d.chance(40)
	default:
		w = s.add(deployment, oneOf[int32](d, 1, 1, 2, 2, 3, 3, 4, 5, 6))
		w.TwoRevisions = w.Replicas > 1 && d.chance(16)
		w.HPA = s.Surge && d.chance(35)
	}
	w.StartSeconds, w.EmptyDir, w.Tolerates = oneOf(d, 0.3, 0.5, 1), d.chance(8), d.chance(25)
	if w.serves() && d.chance(40) {
		w.Budget = oneOf(d, "max 1", "max 1", "max 1", "max 1", "max 2", "max 34%")
		if w.Replicas > 1 && d.chance(40) || s.Surge && d.chance(40) {
			w.Budget = oneOf(d, "min 1", "min 50%", fmt.Sprint("min ", max(1, w.Replicas-1)))
		}
		if d.chance(7) {
			w.Budget = oneOf(d, "max 0", "min 100%", fmt.Sprint("min ", w.Replicas))
		}
	}
	if w.Kind == statefulSet && (s.VolumeLimit > 0 || d.chance(55)) || w.Kind == deployment && w.Replicas == 1 && d.chance(15) {
		w.Volume, w.Claims, w.FirstVolumeAt = oneOf(d, anywhere, anywhere, zonal, zonal, local), 1, d.IntN(len(s.Nodes))
		if s.VolumeLimit > 0 {
			w.Claims += d.IntN(int(s.VolumeLimit))
		}
	}
	s.drawPlacement(d, w)
}

func (s *scenario) drawPlacement(d dice, w *workload) {
	if d.chance(15) {
		w.Prefers = &oneOf(d, s.Requests[:]...).Targets[0]
	}
	if d.chance(10) {
		w.AvoidsZone = oneOf(d, s.Nodes...).Zone
	}
	if d.chance(10) {
		w.HostPort = oneOf[int32](d, 8080, 8443)
	}
	if w.Replicas > 1 && (d.chance(28) || w.TwoRevisions && d.chance(50)) {
		for _, by := range oneOf(d, []string{byHost}, []string{byHost}, []string{byZone}, []string{byZone}, []string{byZone, byHost}) {
			w.Spread = append(w.Spread, s.drawSpread(d, w, by))
		}
	}
	others := slices.DeleteFunc(slices.Clone(s.Workloads), func(o *workload) bool { return o == w || o.Kind == daemonSet })
	switch {
	case w.Replicas > 1 && (d.chance(16) || w.TwoRevisions && d.chance(40)):
		w.AntiAffinity = &term{By: oneOf(d, byHost, byHost, byHost, byZone), App: w.Name, MatchLabelKeys: w.TwoRevisions && d.chance(80)}
	case len(others) > 0 && d.chance(6):
		w.AntiAffinity = &term{By: byHost, App: oneOf(d, others...).Name}
	}
	switch {
	case len(others) > 0 && d.chance(8):
		w.Affinity = &term{By: oneOf(d, byHost, byZone), App: oneOf(d, others...).Name}
	case w.Replicas > 1 && w.AntiAffinity == nil && (d.chance(3) || w.TwoRevisions && d.chance(50)):
		w.Affinity = &term{By: byZone, App: w.Name, MatchLabelKeys: w.TwoRevisions}
	}
}

func (s *scenario) drawSpread(d dice, w *workload, by string) spread {
	c := spread{By: by, MaxSkew: oneOf[int32](d, 1, 1, 2), MatchLabelKeys: w.TwoRevisions && d.chance(80)}
	if d.chance(20) {
		c.MinDomains = 2 + d.Int32N(2)
		if by == byHost {
			c.MinDomains = int32(len(s.Nodes) - d.IntN(3))
		}
	}
	if d.chance(40) {
		c.NodeTaintsPolicy = corev1.NodeInclusionPolicyHonor
	}
	if !s.replaces() && (d.chance(15) || w.AvoidsZone != "" && d.chance(50)) {
		c.NodeAffinityPolicy = corev1.NodeInclusionPolicyIgnore
		// It differs from Honor only for a pod that avoids some nodes.
		if w.AvoidsZone == "" && c.MaxSkew > 1 {
			w.AvoidsZone = s.Nodes[0].Zone
		}
	}
	return c
}

func (s *scenario) drawSharedBudget(d dice) {
	serving := slices.DeleteFunc(slices.Clone(s.Workloads), func(w *workload) bool { return !w.serves() })
	if len(serving) < 2 || !d.chance(22) {
		return
	}
	s.SharedBudget = oneOf(d, "max 1", "max 1", "max 2", "min 50%", "min 2")
	for _, w := range serving[:2] {
		w.Shared = true
		// The API server evicts no pod that has two budgets.
		if d.chance(85) {
			w.Budget = ""
		}
	}
	serving[1].CrashLoops = !serving[1].OrderedReady && d.chance(20)
}

// drawRequests divides the load unevenly, in CPU or in memory.
func (s *scenario) drawRequests(d dice) {
	weights, total := map[*workload]int64{}, int64(0)
	for _, w := range s.Workloads {
		if weights[w] = 1; w.Kind != daemonSet {
			weights[w] = oneOf[int64](d, 1, 2, 3, 4, 8)
		}
		total += weights[w] * int64(w.Replicas)
	}
	memoryBinds := d.chance(30)
	for _, w := range s.Workloads {
		perMille := min(600, int64(10*s.Load*len(s.Nodes))*weights[w]/total)
		cpu, memory := perMille, perMille/int64(1+d.IntN(3))
		if memoryBinds {
			cpu, memory = memory, cpu
		}
		w.MilliCPU, w.MiB = nodeMilliCPU*cpu/1000, nodeMiB*memory/1000
	}
}
