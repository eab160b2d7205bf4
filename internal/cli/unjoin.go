package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

type unjoinOptions struct {
	memberFlags
	force   bool
	timeout time.Duration
}

// departure is an unjoin that has passed its checks.
type departure struct {
	*standing
	*unjoinOptions
	hub *server
	// admin is nil if --force goes on without the member.
	admin *server
	// memberOnly says that the Cluster of that name has moved on to another member, and stays.
	memberOnly bool
}

func (p *plugin) unjoinCommand() *cobra.Command {
	o := &unjoinOptions{}
	command := &cobra.Command{
		Use:   "unjoin NAME --cluster-kubeconfig=FILE",
		Short: "Take a member out of the fleet",
		Long: `Take a member out of the fleet: delete its Cluster, then its Secrets, then all that join and the
operator made in it. Namespaces and grants stay. It is safe to run again.`,
		Example: `  kubectl fleetauth unjoin prod --cluster-kubeconfig=prod.kubeconfig

  # The member is gone for good
  kubectl fleetauth unjoin prod --force`,
		Args:              oneName,
		ValidArgsFunction: p.completeClusterArgument,
		RunE:              func(command *cobra.Command, args []string) error { return p.unjoin(command.Context(), args[0], o) },
	}
	o.addTo(command)
	addTimeout(command, &o.timeout)
	command.Flags().BoolVar(&o.force, "force", false, "Let go even if the member or the operator does not answer, and list what is left")
	return command
}

func (p *plugin) unjoin(ctx context.Context, name string, o *unjoinOptions) error {
	d, err := p.planUnjoin(ctx, name, o)
	if err != nil {
		return err
	}
	if d.memberOnly {
		return p.clearFormerMember(ctx, d)
	}
	if d.clears() {
		if err := d.renewClaim(ctx, d.admin); err != nil {
			return err
		}
	}
	if err := p.release(ctx, d); err != nil {
		return err
	}
	if err := p.deleteSecrets(ctx, d); err != nil {
		return err
	}
	if d.clears() {
		p.progress("Removing the accounts and their rights from the member")
		if err := d.clearMember(ctx); err != nil {
			return err
		}
	}
	return p.printDeparture(ctx, d)
}

func (p *plugin) clearFormerMember(ctx context.Context, d *departure) error {
	if err := d.clearMember(ctx); err != nil {
		return err
	}
	fmt.Fprintf(p.Out, "The member at %s, which was once joined as %s, is cleared. The Cluster %s is another member now, and stays.\n",
		d.admin.config.Host, d.name, d.name)
	return nil
}

func (p *plugin) planUnjoin(ctx context.Context, name string, o *unjoinOptions) (d *departure, err error) {
	d = &departure{unjoinOptions: o}
	if o.given() || !o.force {
		if d.admin, err = p.openMember(&o.memberFlags); err != nil {
			return nil, fmt.Errorf("%w; if the member is gone for good, give only --force", err)
		}
	}
	if d.hub, err = p.hub(); err != nil {
		return nil, err
	}
	if d.standing, err = readStanding(ctx, d.hub, name); err != nil || d.admin == nil {
		return d, err
	}
	switch err := d.inspect(ctx, d.admin); {
	case err != nil && o.force:
		p.progress("Going on without the member: %v", cause(err))
		d.admin = nil
	case err != nil:
		return nil, fmt.Errorf("%w\nNothing was changed. If the member is gone for good, add --force", err)
	case d.anotherMember() && d.claim.hub == d.hubIdentity && d.claim.cluster == d.name && d.otherName() == "":
		d.memberOnly = true
	case d.anotherMember():
		return nil, fmt.Errorf("%w\nNothing was changed. If that member is gone for good, give only --force", errWrongMember(d.admin, name))
	}
	if !d.clears() {
		return d, nil
	}
	if err := checkOwnRights(ctx, d.admin); err != nil {
		if !o.force || d.memberOnly {
			return nil, fmt.Errorf("%w\nNothing was changed", err)
		}
		p.progress("Going on without the member, which you may not be able to clear")
		d.admin = nil
	}
	return d, nil
}

// clears reports whether the member is at hand, and is this hub's to clear.
func (d *departure) clears() bool { return d.admin != nil && d.heldHere() }

// release deletes the Cluster and waits for its finalizer, which needs the Secrets and the accounts.
func (p *plugin) release(ctx context.Context, d *departure) error {
	if d.cluster == nil {
		return nil
	}
	// Suspended, the Cluster cannot remove what is by now the other hub's RBAC.
	if d.admin != nil && d.heldElsewhere() {
		if err := d.suspend(ctx); err != nil {
			return err
		}
	}
	if d.cluster.Spec.Suspend {
		if err := d.clearUnclaimed(ctx); err != nil {
			return err
		}
	}
	if err := d.hub.Delete(ctx, d.cluster, client.Preconditions{UID: &d.cluster.UID}); client.IgnoreNotFound(err) != nil {
		return onHub("deleting the Cluster", err)
	}
	timeout := d.timeout
	if d.force {
		timeout = min(timeout, patience)
	}
	err := p.await(ctx, timeout, "Cluster "+d.name+" to go", func() (string, error) { return d.nudge(ctx) })
	switch {
	case !errors.Is(err, errTimeout):
		return err
	case d.force:
		p.progress("Removing the finalizer, since the operator has not")
		if err := d.clearUnclaimed(ctx); err != nil {
			return err
		}
		return d.dropFinalizer(ctx)
	}
	return fmt.Errorf("%w\nThe Secrets and the accounts are kept. Run `kubectl fleetauth doctor`, then unjoin again; or add --force", err)
}

// nudge says what the Cluster waits for. If the operator cannot clear the member, and unjoin can or
// is told not to care, it suspends the Cluster, which lets it go.
func (d *departure) nudge(ctx context.Context) (string, error) {
	cluster := &v1alpha1.Cluster{}
	if found, err := d.hub.find(ctx, "", d.name, cluster); !found || cluster.UID != d.cluster.UID {
		return "", onHub("reading the Cluster", err)
	}
	ready := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case ready == nil || ready.Status != metav1.ConditionFalse || cluster.Spec.Suspend:
		return "the operator has not let go of it yet", nil
	case d.clears() || d.force:
		if err := d.clearUnclaimed(ctx); err != nil {
			return "", err
		}
		return "the operator cannot clear the member (" + ready.Reason + ")", d.suspend(ctx)
	}
	return ready.Message, nil
}

func (d *departure) suspend(ctx context.Context) error {
	err := d.hub.Patch(ctx, d.cluster.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"spec":{"suspend":true}}`)))
	return onHub("suspending the Cluster", client.IgnoreNotFound(err))
}

func (d *departure) dropFinalizer(ctx context.Context) error {
	return onHub("removing the finalizer", client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		cluster := &v1alpha1.Cluster{}
		if found, err := d.hub.find(ctx, "", d.name, cluster); !found || !controllerutil.RemoveFinalizer(cluster, v1alpha1.ClusterFinalizer) {
			return err
		}
		return d.hub.Update(ctx, cluster)
	})))
}

// namespace is where the Secrets and the accounts are, as far as anything still says.
func (d *departure) namespace() string {
	switch {
	case d.cluster != nil:
		return d.cluster.Spec.SecretRef.Namespace
	case d.claim.namespace != "":
		return d.claim.namespace
	}
	return v1alpha1.DefaultJoinNamespace
}
