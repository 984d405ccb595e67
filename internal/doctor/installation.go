package doctor

import (
	"context"
	"errors"
	"slices"

	"github.com/nodeshed/nodeshed/internal/fleet"
	"github.com/nodeshed/nodeshed/internal/install"
	"github.com/nodeshed/nodeshed/internal/text"
)

// examineCRDs returns nothing if the two that an operator needs are installed.
func (d Doctor) examineCRDs(ctx context.Context) []Finding {
	policies, policiesErr := d.Session.Policies(ctx, d.Session.Namespace)
	_, removalsErr := d.Session.UnfinishedRemovals(ctx, d.Session.Namespace)
	noPolicies, noRemovals := errors.Is(policiesErr, install.ErrMissing), errors.Is(removalsErr, install.ErrMissing)
	switch {
	case noPolicies && noRemovals:
		return []Finding{{Check: CheckOperator, Message: "nodeshed is not installed, so it can plan but not remove",
			Remedies: manually("nodeshed install --image IMAGE", "`nodeshed install --crds-only`, then run `nodeshed operator`")}}
	case !noPolicies && !noRemovals:
		return nil
	}
	f := Finding{Check: CheckOperator, Object: "CRD poolpolicies.nodeshed.io", Message: "is missing, and no operator starts without it",
		Repair: "install it again", Remedies: manually("to take the rest off instead, nodeshed uninstall")}
	if noRemovals {
		f.Object = "CRD noderemovals.nodeshed.io"
	}
	if len(policies) > 0 {
		var names []string
		for i := range policies {
			names = append(names, policies[i].Namespace+"/"+policies[i].Name)
		}
		f.Message += "; the hooks of PoolPolicy " + text.List(names) + " would hold a machine's deletion for good"
	}
	f.repair = func(ctx context.Context) error {
		cluster, connectErr := install.Connect(d.Session.Config)
		crds, err := install.CRDs()
		err = errors.Join(connectErr, err)
		if err != nil {
			return err
		}
		// Apply only the missing CRD: the installed one may be newer than this command.
		missing := slices.DeleteFunc(crds, func(m install.Manifest) bool { return "CRD "+m.String() != f.Object })
		return cluster.Apply(ctx, missing, func(install.Manifest) {})
	}
	return []Finding{f}
}

// examineOtherCRDs finds those that an operator can do without, which an upgrade of the image alone leaves out.
func (d Doctor) examineOtherCRDs(ctx context.Context) (found []Finding) {
	missing := func(installed error, name, loss string) {
		if errors.Is(installed, fleet.ErrNotInstalled) {
			found = append(found, Finding{Check: CheckOperator, Note: true, Object: "CRD " + name, Message: "is missing, so " + loss,
				Remedies: manually("nodeshed install --crds-only")})
		}
	}
	missing(d.Session.RotationKind.Installed(ctx, fleet.Query{}), "noderotations.nodeshed.io", "no pool can be rotated")
	missing(d.Session.ChangeKind.Installed(ctx, fleet.Query{}), "clusterchanges.nodeshed.io", "growing, uncordoning and a policy's changes leave no record")
	return found
}

// examineProtection recommends it where there is something to protect. Someone who may not look is not told.
func (d Doctor) examineProtection(ctx context.Context, clusters []*fleet.Cluster) []Finding {
	if !slices.ContainsFunc(clusters, func(c *fleet.Cluster) bool {
		return !c.Access.Local && slices.ContainsFunc(c.Machines, func(m *fleet.Machine) bool { return fleet.IsControlPlaneOrEtcd(m.Roles) })
	}) {
		return nil
	}
	cluster, err := install.Connect(d.Session.Config)
	if err != nil {
		return nil
	}
	if _, all, err := cluster.Protected(ctx); all || err != nil {
		return nil
	}
	return []Finding{{Check: CheckProtection, Note: true, Message: "nothing keeps a person from deleting the last etcd machine by hand",
		Remedies: manually("nodeshed install --protect-control-plane")}}
}

// examineVouching is silent where nothing is installed, and to someone who may not look.
func (d Doctor) examineVouching(ctx context.Context) []Finding {
	cluster, err := install.Connect(d.Session.Config)
	if err != nil || d.Session.ChangeKind.Installed(ctx, fleet.Query{}) != nil {
		return nil
	}
	if vouched, err := cluster.Vouched(ctx); vouched || err != nil {
		return nil
	}
	return []Finding{{Check: CheckProtection, Note: true, Message: "nothing vouches for who asks, so a record can name anyone, and whatever a policy restricts is refused to all",
		Remedies: manually("nodeshed install, on Kubernetes 1.30 or later")}}
}
