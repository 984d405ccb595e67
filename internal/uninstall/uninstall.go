package uninstall

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeshed/nodeshed/internal/doctor"
	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/install"
	"github.com/nodeshed/nodeshed/internal/request"
	"github.com/nodeshed/nodeshed/internal/text"
)

// Uninstaller is one run. One that is cut short is finished by another.
type Uninstaller struct {
	// Session is narrowed to no namespace and no cluster.
	Session *request.Session
	Cluster install.Cluster
	// Namespace is the operator's.
	Namespace string
	// Tell is given a sentence for each change, and each new reason to wait.
	Tell func(string)

	// servedNamespaces are the namespaces in which an operator has answered.
	servedNamespaces sets.Set[string]
	// orphaned are the clusters in which a removal ended with no operator to undo it.
	orphaned sets.Set[fleet.Key]
	// resumed is set if an earlier run has deleted records, and with them what tells the orphaned clusters.
	resumed bool
	// foreign are the objects that have one of our names, and are not ours.
	foreign sets.Set[string]
	// left is what could not be released.
	left []string
}

// Run takes everything off. The operator goes late, since it is the best at undoing its own work.
func (u *Uninstaller) Run(ctx context.Context) error {
	u.servedNamespaces, u.orphaned, u.foreign = sets.New[string](), sets.New[fleet.Key](), sets.New[string]()
	for _, step := range []func(context.Context) error{
		u.rehearse, // a missing permission stops it before any change
		u.cancelRotations,
		u.cancelRemovals, // from here none of them can cross its point of no return
		u.findOperators,
		u.awaitUndone,
		u.deleteKind("noderotations"),
		u.awaitRotationsGone,
		u.deleteKind("noderemovals"), // nothing new can be asked for, and whatever slipped in is cancelled
		u.awaitRemovalsGone,
		u.deleteKind("poolpolicies"), // only now, since a removal reads its policy to the end
		u.awaitPoliciesGone,
		u.deleteKind("clusterchanges"),
		u.stopOperator, // nothing writes behind the next step's back
		u.release,
		u.deleteRest,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if len(u.left) > 0 {
		return fmt.Errorf("nodeshed is uninstalled, but may have left changes on %s; see the warnings above, and `nodeshed doctor`, which still works", text.List(u.left))
	}
	return nil
}

// release takes off what no operator did.
func (u *Uninstaller) release(ctx context.Context) error {
	// No operator ends a maintenance for us. An error shows again below.
	clusters, _ := u.Session.Clusters(ctx)
	for _, c := range clusters {
		if slices.ContainsFunc(c.Machines, func(m *fleet.Machine) bool { return m.Maintenance != nil }) {
			u.orphaned.Insert(c.Key)
		}
	}
	findings, err := doctor.Doctor{Session: u.Session}.ReleaseAll(ctx)
	for _, f := range findings {
		if f.Repaired {
			u.Tell(fmt.Sprintf("Released %s in cluster %s", f.Object, f.Cluster))
			continue
		}
		u.Tell(fmt.Sprintf("Warning: %s: %s", f.Object, f.Message))
		// Many clusters are in reach of the operator alone, and it has cleaned up wherever it ran.
		if f.Check != doctor.CheckUnreachable || u.resumed || u.orphaned.Has(fleet.Key{Namespace: f.Namespace, Name: f.Cluster}) {
			u.left = append(u.left, f.Object)
		}
	}
	return err
}

// await repeats look until it names nothing to wait for.
func (u *Uninstaller) await(ctx context.Context, look func(context.Context) (why string, err error)) error {
	var last string
	return wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		why, err := look(ctx)
		if err == nil && why != "" && why != last {
			u.Tell("Waiting: " + why)
		}
		last = why
		return why == "", err
	})
}
