package mutant

// All has a mutant for each barrier. test/soak and test/model each lay an ambush for every one.
var All = []Mutant{
	{"Rancher", "the wait for earlier scale-downs", []Edit{{"clusterapi/commit.go", "c.awaitSteady, ", ""}}},
	{"ClusterAPI", "the pool lock", []Edit{{"clusterapi/steps.go", "taken && holder", "false && taken && holder"}, neverWaitsForAPeer}},
	{"ClusterAPI", "the pause", []Edit{{"clusterapi/steps.go", "a[pausedAnnotation] = byCommit", ""}, {"clusterapi/commit.go", "c.awaitPause, ", ""}}},
	{"ClusterAPI", "the wait for the pause", []Edit{{"clusterapi/commit.go", "c.awaitPause, ", ""}}},
	{"ClusterAPI", "the hook", []Edit{{"clusterapi/keys.go", `preTerminateHooks + "nodeshed"`, `"example.com/no-hook"`}}},
	{"ClusterAPI", "the wait for the phase Deleting", []Edit{{"clusterapi/commit.go", "c.awaitDeleting, ", ""}}},
	{"ClusterAPI", "the wait for the set", []Edit{{"clusterapi/commit.go", "c.awaitSets, ", ""}}},
	{"Rancher", "the wait for the deployment", []Edit{{"clusterapi/commit.go", "c.awaitFollowed, ", ""}}},
	{"ClusterAPI", "the marker in the decrement's write", []Edit{{"clusterapi/size.go", "return s.write(ctx, to, ",
		"if err := s.write(ctx, to); err != nil {\nreturn err\n}\nreturn crd.Patch(ctx, s.Client, s.Object, "}}},

	// These are the same on every platform.
	{"ClusterAPI", "the marker in the growth's write", []Edit{{"crd/growth.go", "return g.Total, Patch(ctx, s.Client, s.Object, append(s.Set(to), marker...)...)",
		"if err := Patch(ctx, s.Client, s.Object, s.Set(to)...); err != nil {\nreturn grown, err\n}\nreturn g.Total, Patch(ctx, s.Client, s.Object, marker...)"}}},
	{"ClusterAPI", "the voiding of late writes", []Edit{{"crd/bump.go", "if needed {", "if false {"}}},
	{"ClusterAPI", "the wait for volumes", []Edit{{"../lifecycle/volumes.go", "if !t.settings.WaitForVolumes {", "if true {"}}},
	{"ClusterAPI", "the wait for the drain", []Edit{{"../lifecycle/ready.go", "return !t.settings.Drain || t.NodeObject == nil || d.detached(t)", "return true"}, {"../lifecycle/ready.go", "if !abandoned &&", "if false && !abandoned &&"}}},
	{"Rancher", "the quorum guard", []Edit{{"../plan/etcd.go", "return members/2 + 1", "return 0"}}},

	{"KubeadmControlPlane", "the wait for its controller to see the deletion", []Edit{{"clusterapi/controlplane.go", "c.awaitNoticed, ", ""}}},
	{"KubeadmControlPlane", "the wait for its controller to see the size", []Edit{{"clusterapi/controlplane.go", "c.awaitObserved,", ""}}},
	{"KubeadmControlPlane", "the finalizer between its two deletions", []Edit{{"clusterapi/controlplane.go", "i < len(c.targets)-1", "false"}}},

	{"Gardener", "the pool lock", []Edit{{"gardener/commit.go", "c.awaitLock, ", ""}, neverWaitsForAPeer}},
	{"Gardener", "the wait for a steady pool", []Edit{{"gardener/commit.go", "c.awaitSteady, ", ""}}},
	{"Gardener", "the pause", []Edit{{"gardener/steps.go", `ops = append(ops, crd.Set("/spec/paused", true))`, ""}}},
	{"Gardener", "the wait for the pause", []Edit{{"gardener/commit.go", "c.awaitPause, ", ""}}},
	{"Gardener", "the fence", []Edit{{"gardener/keys.go", "node.machine.sapcloud.io/scale-up-disabled", "example.com/no-fence"}}},
	{"Gardener", "the finalizer", []Edit{{"gardener/steps.go", "holdFinalizer, c.Shrink)", "holdFinalizer, false)"}}},
	{"Gardener", "the wait for the machine to go", []Edit{{"gardener/commit.go", "c.awaitGone, ", ""}}},
	{"Gardener", "the wait for the set", []Edit{{"gardener/commit.go", "c.awaitFollowed, ", ""}}},
	{"Gardener", "the bystander guard", []Edit{{"../plan/guards.go", "p.guardBystander()", ""}}},
	{"Gardener", "the marker in the decrement's write", []Edit{{"gardener/steps.go", `ops = append(ops, crd.Set("/spec/replicas", d.Spec.Replicas-due))`,
		"if err := crd.Patch(ctx, c.api, d, crd.Set(\"/spec/replicas\", d.Spec.Replicas-due)); err != nil {\nreturn proceed, err\n}"}}},
}

// Karpenter has those of the one platform that the model lacks.
var Karpenter = []Mutant{
	{"Karpenter", "the pool lock", []Edit{{"karpenter/commit.go", "c.awaitLock,   ", ""}, neverWaitsForAPeer}},
	{"Karpenter", "the wait for a steady pool", []Edit{{"karpenter/commit.go", "c.awaitSteady, ", ""}}},
	{"Karpenter", "the fence", []Edit{{"karpenter/steps.go", "c.writeNote(ctx, setLimit(c.pool, quantity(*c.note.Fence))...)", "c.writeNote(ctx)"}}},
	{"Karpenter", "the wait for the fence", []Edit{{"karpenter/commit.go", "c.awaitFence,  ", ""}}},
	{"Karpenter", "the note before the deletion", []Edit{{"karpenter/steps.go", "if err := c.writeNote(ctx); err != nil {", "if err := error(nil); err != nil {"}}},
	{"Karpenter", "the voiding of a late deletion", []Edit{{"karpenter/steps.go", "return crd.Bump(ctx, c.api, claim)", "return nil"}}},
	{"Karpenter", "the wait for the count", []Edit{{"karpenter/commit.go", "c.awaitCounted,  ", ""}}},
	{"Karpenter", "the marker in the decrement's write", []Edit{{"karpenter/steps.go", `err := c.writeNote(ctx, crd.Set("/spec/replicas", *c.pool.Spec.Replicas-due))`,
		"err := crd.Patch(ctx, c.api, c.pool, crd.Set(\"/spec/replicas\", *c.pool.Spec.Replicas-due))\nif err == nil {\nerr = c.writeNote(ctx)\n}"}}},
}

// neverWaitsForAPeer takes out the wait by the removals' statuses, which comes before a platform's pool lock and would hide its absence.
var neverWaitsForAPeer = Edit{"../lifecycle/host.go", "c.Commit.Gathering = d.poolHolder(c) != nil || d.expectsGuests(c)", ""}
