package request

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/audit"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/install"
	"github.com/nodeshed/nodeshed/internal/plan"
	"github.com/nodeshed/nodeshed/internal/policy"
)

// ErrNothingToRotate means that no machine matches a rotation's filters.
var ErrNothingToRotate = errors.New("no machine matches")

// Rotations lists those of a namespace, or install.ErrMissing.
func (s *Session) Rotations(ctx context.Context, namespace string) ([]v1.NodeRotation, error) {
	q := fleet.Query{Namespace: namespace, Cached: s.Cached}
	if errors.Is(s.RotationKind.Installed(ctx, q), fleet.ErrNotInstalled) {
		return nil, install.ErrMissing
	}
	all, err := s.ListRotations(ctx, q)
	return slices.DeleteFunc(all, func(r v1.NodeRotation) bool { return s.Cluster != "" && r.Spec.Cluster != s.Cluster }), s.explain(install.Explain(err))
}

// VisibleRotations is Rotations for what also works without their CRD, or with a role from before there were any.
func (s *Session) VisibleRotations(ctx context.Context, namespace string) ([]v1.NodeRotation, error) {
	all, err := s.Rotations(ctx, namespace)
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return all, UnlessMissing(err)
}

// DraftRotation plans a rotation, and pins the machines that its spec selects now.
func (s *Session) DraftRotation(ctx context.Context, c *fleet.Cluster, spec v1.NodeRotationSpec) (*Draft, error) {
	f, err := s.gather(ctx, c, true)
	if err != nil {
		return nil, err
	}
	others, err := s.Rotations(ctx, c.Namespace)
	if UnlessMissing(err) != nil {
		return nil, err
	}
	installed := f.installed && err == nil
	if spec.NodeSelector != nil && f.unreachable != nil {
		return nil, fmt.Errorf("%w; a selector needs its nodes, so give --workload-context", f.unreachable)
	}
	if f.Targets, err = plan.RotationTargets(f.Input, &spec); err != nil {
		return nil, err
	} else if len(f.Targets) == 0 {
		return nil, ErrNothingToRotate
	}
	s.rehearse(ctx, f, f.Targets)
	f.Permissions = s.answers(ctx, c.Namespace, plan.RotationRequest(&spec, f.Targets).Restrictions(f.Policies, c))

	subject := c.Name
	if len(spec.Pools) == 1 || len(spec.Targets) > 0 {
		subject = f.Targets[0].Pool
	}
	spec.Cluster, spec.Outdated, spec.OlderThan, spec.NodeSelector, spec.Targets = c.Name, false, nil, nil, (&Selection{Machines: f.Targets}).Targets()
	spec.AcceptWithin, spec.ExpireAfter = &metav1.Duration{Duration: acceptWithin}, &metav1.Duration{Duration: expireAfter}
	d := &Draft{
		Rotation: &v1.NodeRotation{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, GenerateName: fleet.Slug("rotate", subject) + "-"}, Spec: spec},
		Plan:     plan.Rotate(f.Input, &spec, others), unchecked: f.unreachable, installed: installed,
	}
	if d.unchecked != nil && d.installed && len(d.Plan.Refusals) == 0 {
		dry := d.Rotation.DeepCopy()
		dry.Spec.DryRun, dry.Spec.ExpireAfter = true, &metav1.Duration{Duration: time.Minute}
		askOperator(ctx, s, d, rotations, dry)
	}
	return d, nil
}

// SubmitRotation is Submit for the draft of a rotation.
func (s *Session) SubmitRotation(ctx context.Context, c *Confirmed, onWait func(reason string)) (*v1.NodeRotation, error) {
	return record(ctx, s, rotations, c.draft.Rotation.DeepCopy(), onWait)
}

// FollowRotation is Follow for a rotation.
func (s *Session) FollowRotation(ctx context.Context, rotation *v1.NodeRotation, done func(*v1.NodeRotation) bool) (*v1.NodeRotation, error) {
	return follow(ctx, s, rotation, rotations.list(), done)
}

// Rotation finds a rotation by its own name, or else the latest that has a pool or a machine of this name, running ones first. It returns nil if there is none.
func (s *Session) Rotation(ctx context.Context, typed string) (*v1.NodeRotation, error) {
	all, err := s.VisibleRotations(ctx, s.Namespace)
	if err != nil {
		return nil, err
	}
	kind, name := fleet.CutKind(typed)
	rank := func(r *v1.NodeRotation) int {
		anyKind := kind == "" || kind == r.Namespace
		switch inPool := slices.ContainsFunc(r.Status.Pools, func(p v1.RotatedPool) bool { return p.Name == name }) || waitsFor(r, name); {
		case r.Name == name && (anyKind || slices.Contains([]string{"noderotation", "noderotations", "nrot", "rotation", "rotations"}, kind)):
			return 3
		case !anyKind || !inPool:
			return 0
		case r.Status.Phase.Finished():
			return 1
		}
		return 2
	}
	var best []*v1.NodeRotation
	for i := range all {
		switch r := &all[i]; {
		case rank(r) == 0:
		case len(best) == 0 || rank(r) > rank(best[0]):
			best = []*v1.NodeRotation{r}
		case rank(r) == rank(best[0]):
			best = append(best, r)
		}
	}
	if len(best) == 0 {
		return nil, nil
	}
	latest := slices.MaxFunc(best, func(a, b *v1.NodeRotation) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, r := range best {
		if r.Namespace != latest.Namespace || r.Spec.Cluster != latest.Spec.Cluster {
			return nil, fleet.BadInput("%q is ambiguous: it names rotations %s/%s and %s/%s; give the rotation's name, --cluster or -n", typed, r.Namespace, r.Name, latest.Namespace, latest.Name)
		}
	}
	return latest.DeepCopy(), nil
}

func waitsFor(r *v1.NodeRotation, machine string) bool {
	return slices.ContainsFunc(r.Status.Machines, func(m v1.RotatedMachine) bool { return !m.State.Done() && (m.Name == machine || m.Node == machine) })
}

// CancelRotation asks the operator to stop a rotation, and to take back what it has added.
func (s *Session) CancelRotation(ctx context.Context, rotation *v1.NodeRotation) error {
	return s.changeRotation(ctx, rotation, func(spec *v1.NodeRotationSpec) { spec.Cancel = true })
}

// Pause lets a rotation's batch end, and has it start no other.
func (s *Session) Pause(ctx context.Context, rotation *v1.NodeRotation) error {
	return s.changeRotation(ctx, rotation, func(spec *v1.NodeRotationSpec) { spec.Paused = true })
}

// Resume lets a rotation go on that is paused, or has stopped at a failure.
func (s *Session) Resume(ctx context.Context, rotation *v1.NodeRotation) error {
	return s.changeRotation(ctx, rotation, func(spec *v1.NodeRotationSpec) { spec.Paused, spec.Resumes = false, spec.Resumes+1 })
}

// EditRotation is Edit for a rotation, and for the removals of the batch that is under way.
func (s *Session) EditRotation(ctx context.Context, rotation *v1.NodeRotation, drain v1.DrainSettings, pace v1.Pace, allow ...v1.Guard) error {
	if err := s.changeRotation(ctx, rotation, func(spec *v1.NodeRotationSpec) {
		spec.Drain, spec.Pace, spec.Allow = policy.Overlay(spec.Drain, drain), policy.OverlayPace(spec.Pace, pace), waiveToo(spec.Allow, allow)
	}); err != nil {
		return err
	}
	for _, listed := range rotation.Status.Removals {
		removal := &v1.NodeRemoval{}
		err := s.Get(ctx, client.ObjectKey{Namespace: rotation.Namespace, Name: listed.Name}, removal)
		if err == nil && !listed.TakesBack && !removal.Status.Phase.Finished() {
			err = s.Edit(ctx, removal, drain, allow...)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func (s *Session) changeRotation(ctx context.Context, rotation *v1.NodeRotation, change func(*v1.NodeRotationSpec)) error {
	if rotation.Status.Phase.Finished() {
		return alreadyEnded("rotation", rotation.Name, rotation.Status.Phase)
	}
	before := rotation.DeepCopy()
	change(&rotation.Spec)
	var machines []v1.MachineRef
	for _, m := range rotation.Status.Machines {
		machines = append(machines, m.MachineRef)
	}
	edit := policy.Request{Action: v1.ActionReplace, Terms: audit.RotationTerms(&rotation.Spec), Before: new(audit.RotationTerms(&before.Spec))}
	if err := s.checkEdit(ctx, fleet.Key{Namespace: rotation.Namespace, Name: rotation.Spec.Cluster}, edit, machines); err != nil {
		return err
	}
	return s.Patch(ctx, rotation, client.MergeFrom(before))
}
