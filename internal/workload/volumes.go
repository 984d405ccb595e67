package workload

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	volumehelpers "k8s.io/component-helpers/storage/volume"
)

// VolumesOf returns the persistent volumes that a pod uses.
func (s *Snapshot) VolumesOf(pod *corev1.Pod) []*corev1.PersistentVolume {
	var volumes []*corev1.PersistentVolume
	for _, v := range pod.Spec.Volumes {
		if claim := s.ClaimOf(pod, v); claim != nil && s.Volumes[claim.Spec.VolumeName] != nil {
			volumes = append(volumes, s.Volumes[claim.Spec.VolumeName])
		}
	}
	return volumes
}

// ClaimOf returns the claim behind one of a pod's volumes, or nil.
func (s *Snapshot) ClaimOf(pod *corev1.Pod, v corev1.Volume) *corev1.PersistentVolumeClaim {
	switch {
	case v.PersistentVolumeClaim != nil:
		return s.Claims[types.NamespacedName{Namespace: pod.Namespace, Name: v.PersistentVolumeClaim.ClaimName}]
	case v.Ephemeral != nil:
		return s.Claims[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name + "-" + v.Name}]
	}
	return nil
}

// ClaimName returns the namespace and name of a volume's claim, if it has one.
func ClaimName(v *corev1.PersistentVolume) string {
	if v.Spec.ClaimRef == nil {
		return ""
	}
	return v.Spec.ClaimRef.Namespace + "/" + v.Spec.ClaimRef.Name
}

// PinnedVolume is a claimed volume that only some nodes can reach.
type PinnedVolume struct {
	*corev1.PersistentVolume
	// Nodes are those that can, in order of name.
	Nodes []string
	// Local is set if its data is on those nodes, and not in their zone.
	Local bool
}

// PinnedTo returns the pinned volumes that a node can reach, in order of name.
// Those that live only as long as their pod are left out.
func (s *Snapshot) PinnedTo(node *corev1.Node) (pinned []PinnedVolume) {
	for _, g := range s.volumeGroups() {
		if g.reaches(node) {
			for _, v := range g.volumes {
				pinned = append(pinned, PinnedVolume{v, g.nodes(), g.local || onHost(v)})
			}
		}
	}
	slices.SortFunc(pinned, func(a, b PinnedVolume) int { return cmp.Compare(a.Name, b.Name) })
	return pinned
}

// volumeGroup is the volumes that have one node affinity, which is then matched once for all.
type volumeGroup struct {
	volumes []*corev1.PersistentVolume
	local   bool
	reaches func(*corev1.Node) bool
	nodes   func() []string
}

func onHost(v *corev1.PersistentVolume) bool { return v.Spec.Local != nil || v.Spec.HostPath != nil }

func (s *Snapshot) groupVolumes() map[string]*volumeGroup {
	groups := map[string]*volumeGroup{}
	for _, v := range s.Volumes {
		required := s.affinityOf(v)
		if required == nil {
			continue
		}
		key := required.String()
		if groups[key] == nil {
			groups[key] = s.newVolumeGroup(required)
		}
		groups[key].volumes = append(groups[key].volumes, v)
	}
	return groups
}

func (s *Snapshot) newVolumeGroup(required *corev1.NodeSelector) *volumeGroup {
	selector := nodeaffinity.NewLazyErrorNodeSelector(required)
	g := &volumeGroup{local: !zonal(required), reaches: func(node *corev1.Node) bool {
		matches, _ := selector.Match(node) // the API server has validated it
		return matches
	}}
	g.nodes = sync.OnceValue(func() (names []string) {
		for name, node := range s.Nodes {
			if g.reaches(node) {
				names = append(names, name)
			}
		}
		slices.Sort(names)
		return names
	})
	return g
}

// affinityOf returns the nodes that a volume is tied to, or nil if it is not tied or holds nothing to keep.
func (s *Snapshot) affinityOf(v *corev1.PersistentVolume) *corev1.NodeSelector {
	if v.Spec.ClaimRef == nil {
		return nil
	}
	claim := s.Claims[types.NamespacedName{Namespace: v.Spec.ClaimRef.Namespace, Name: v.Spec.ClaimRef.Name}]
	switch {
	case claim != nil && ControlledBy(claim, "Pod"):
		return nil
	case v.Spec.NodeAffinity != nil:
		return v.Spec.NodeAffinity.Required
	case claim == nil || !onHost(v):
		return nil
	}
	hosts := &corev1.NodeSelector{}
	for _, node := range s.hostsOf(v, claim) {
		hosts.NodeSelectorTerms = append(hosts.NodeSelectorTerms, corev1.NodeSelectorTerm{
			MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
		})
	}
	return hosts
}

// zonal reports whether a volume is limited only by zones or regions. Each CSI driver has keys of its own for those.
func zonal(required *corev1.NodeSelector) bool {
	for _, term := range required.NodeSelectorTerms {
		if len(term.MatchFields) > 0 || slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			key := strings.ToLower(r.Key)
			return !slices.ContainsFunc([]string{"zone", "region", "location"}, func(word string) bool { return strings.Contains(key, word) })
		}) {
			return false
		}
	}
	return true
}

// hostsOf finds a hostPath volume that has no node affinity: where it was provisioned, or else where it is mounted.
func (s *Snapshot) hostsOf(v *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) (nodes []string) {
	if node := claim.Annotations[volumehelpers.AnnSelectedNode]; node != "" {
		return []string{node}
	}
	for _, pod := range s.PodsIn(claim.Namespace) {
		if pod.Spec.NodeName != "" && slices.Contains(s.VolumesOf(pod), v) {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}
