package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/kube"
	"github.com/fleetauth/fleetauth/internal/membership"
	"github.com/fleetauth/fleetauth/internal/shell"
)

type unjoinOptions struct {
	memberFlags
	force bool
}

func (p *plugin) unjoinCommand() *cobra.Command {
	o := &unjoinOptions{}
	command := &cobra.Command{
		Use:   "unjoin NAME --cluster-kubeconfig=FILE",
		Short: "Take a member out of the fleet",
		Long: `Take a member out of the fleet: delete its Cluster, then its Secrets and its agent's account, then all
that join and the operator made in it. Namespaces and grants stay. It is safe to run again.`,
		Example: `  kubectl fleetauth unjoin prod --cluster-kubeconfig=prod.kubeconfig

  # The member is gone for good
  kubectl fleetauth unjoin prod --force`,
		Args:              oneName,
		ValidArgsFunction: p.completeClusterArgument,
		RunE:              func(command *cobra.Command, args []string) error { return p.unjoin(command.Context(), args[0], o) },
	}
	o.addTo(command)
	addTimeout(command, &o.timeout)
	command.Flags().BoolVar(&o.force, "force", false, "Delete the Cluster even if the member or the operator does not answer, and list what is left")
	return command
}

func (p *plugin) unjoin(ctx context.Context, name string, o *unjoinOptions) (err error) {
	request := membership.Request{Name: name, Waiter: kube.Waiter{Timeout: o.timeout, Progress: p.progress}}
	if o.given() || !o.force {
		if request.Member, err = p.openMember(&o.memberFlags); err != nil {
			return fmt.Errorf("%w; if the member is gone for good, give only --force", err)
		}
	}
	if request.Hub, err = p.hub(); err != nil {
		return err
	}
	plan, err := membership.PlanUnjoin(ctx, request, o.force)
	if refusal, is := errors.AsType[*membership.Refusal](err); is && refusal.Reason == membership.WrongMember {
		return fmt.Errorf("%w\nNothing was changed", err)
	} else if err != nil {
		return fmt.Errorf("%w\nNothing was changed. If the member is gone for good, give only --force", err)
	}
	if err := plan.Run(ctx); err != nil {
		return err
	}
	switch {
	case plan.MemberOnly:
		fmt.Fprintf(p.Out, "The member at %s, which was once joined as %s, is cleared. The Cluster %[2]s is another member now, and stays.\n", plan.Member.Config.Host, name)
		return nil
	case plan.Cluster != nil || plan.Clears() || plan.HadAgent():
		fmt.Fprintf(p.Out, "Cluster %s has left the fleet.\n", name)
	case plan.Member == nil:
		fmt.Fprintf(p.Out, "The hub has no Cluster %s. If a member had that name, its accounts may be left.\n"+
			"To remove them: kubectl fleetauth unjoin %[1]s --cluster-kubeconfig=FILE%s\n", name, p.hubWords())
	default:
		fmt.Fprintf(p.Out, "The hub has no Cluster %s.\n", name)
	}
	if why, untouched := map[membership.Owner]string{
		membership.OtherHub:       "it is held by " + plan.OtherHub(),
		membership.OtherCluster:   fmt.Sprintf("it is the Cluster %q", plan.OwnerName),
		membership.UnfinishedJoin: fmt.Sprintf("it was joined as %q, so unjoin that name", plan.OwnerName),
	}[plan.Owner]; untouched {
		fmt.Fprintf(p.Out, "The member is left as it is: %s.\n", visible(why))
	}
	if plan.Cluster != nil && plan.Cluster.Spec.JoinsItself() {
		fmt.Fprintf(p.Out, "Secret %s, with the kubeconfig of the member's admin, stays if it exists: fleetauth did not write it.\n", plan.Cluster.Spec.JoinFrom.Key())
	}
	left, err := plan.Left(ctx)
	p.printLeft(plan, left, o)
	if err == nil && plan.Cluster == nil && plan.Owner == membership.OtherCluster {
		return fmt.Errorf("the member is still in the fleet; to take it out, unjoin %s", plan.OwnerName)
	}
	return err
}

func (p *plugin) printLeft(plan *membership.Unjoin, left membership.Left, o *unjoinOptions) {
	const selector = v1alpha1.ManagedBy + "=" + v1alpha1.ByReconciler
	// The command always names the member, or leaves FILE to fill in: the current context is the hub.
	kubeconfig := "FILE"
	if o.given() {
		kubeconfig = cmp.Or(o.kubeconfig, *p.hubFlags.KubeConfig)
	}
	remove := "kubectl" + shell.Flag("kubeconfig", kubeconfig) + shell.Flag("context", o.context) +
		" delete clusterrolebindings,rolebindings,clusterroles,roles --all-namespaces --selector=" + selector
	var objects string
	for _, object := range left.Objects {
		objects += "  " + visible(object) + "\n"
	}
	if left.Declared {
		fmt.Fprintln(p.Out, "The accounts in the member, and their Secrets, stay: join did not make them.")
	}
	switch {
	case plan.Member == nil && left.Declared:
		fmt.Fprintf(p.Out, "To remove any RBAC that the operator left in the member:\n  %s\n", remove)
	case objects == "":
	case plan.Member == nil:
		fmt.Fprintf(p.Out, "Left in the member, if it still exists:\n%s  any roles and bindings labelled %s\n"+
			"To remove them: kubectl fleetauth unjoin %s --cluster-kubeconfig=FILE%s\n", objects, selector, plan.Name, p.hubWords())
	default:
		fmt.Fprintf(p.Out, "Left in the member, since this hub lacks its manager's token and another hub may hold it:\n%sIf none does, remove them:\n  %s\n", objects, remove)
	}
}
