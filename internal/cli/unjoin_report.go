package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

const reconciledSelector = v1alpha1.ManagedBy + "=" + v1alpha1.ByReconciler

func (p *plugin) printDeparture(ctx context.Context, d *departure) error {
	if d.cluster != nil || d.clears() {
		fmt.Fprintf(p.Out, "Cluster %s has left the fleet.\n", d.name)
	} else {
		fmt.Fprintf(p.Out, "The hub has no Cluster %s.\n", d.name)
	}
	switch {
	case d.admin == nil && (d.cluster != nil || d.heldHere()):
		return p.printLeftovers(d)
	case d.admin == nil:
	case d.claim.hub != "" && d.heldElsewhere():
		fmt.Fprintf(p.Out, "The member is left as it is: it is held by %s.\n", d.otherHub())
	case d.otherName() != "":
		fmt.Fprintf(p.Out, "The member is left as it is: it is the Cluster %q.\n", d.otherName())
	case d.claim.hub == "":
		return p.printUnclaimed(ctx, d)
	case !d.clears():
		fmt.Fprintf(p.Out, "The member is left as it is: it was joined as %q, so unjoin that name.\n", d.claim.cluster)
	}
	return nil
}

// printUnclaimed lists what stays in a member that join did not take on.
func (p *plugin) printUnclaimed(ctx context.Context, d *departure) error {
	if d.claim.namespace != "" {
		fmt.Fprintf(p.Out, "The accounts in namespace %s of the member, and their Secrets, stay: join did not make them.\n", d.claim.namespace)
	}
	objects, err := reconciled(ctx, d.admin)
	if len(objects) == 0 {
		return err
	}
	fmt.Fprintln(p.Out, "Left in the member, since this hub lacks its manager's token and another hub may hold it:")
	for _, object := range objects {
		fmt.Fprintln(p.Out, " ", visible(describe(object)))
	}
	fmt.Fprintf(p.Out, "If none does, remove them:\n  %s\n", p.clearCommand(d))
	return nil
}

// printLeftovers is for a member that was not at hand.
func (p *plugin) printLeftovers(d *departure) error {
	// Such a member has no claim, so a later unjoin could not tell that it was this hub's.
	if d.secret != nil && !madeByJoin(d.secret) {
		fmt.Fprintf(p.Out, "Left, since join did not make them: the Secrets and the accounts. To remove any RBAC that the operator left in the member:\n  %s\n", p.clearCommand(d))
		return nil
	}
	objects, err := accountObjects(d.namespace())
	if err != nil {
		return err
	}
	fmt.Fprintln(p.Out, "Left in the member, if it still exists:")
	for _, object := range objects {
		fmt.Fprintln(p.Out, " ", describe(object))
	}
	fmt.Fprintf(p.Out, "  any roles and bindings labelled %s\nTo remove them: kubectl fleetauth unjoin %s --cluster-kubeconfig=FILE\n", reconciledSelector, d.name)
	return nil
}

// clearCommand always names the member, or leaves FILE to fill in: the current context is the hub.
func (p *plugin) clearCommand(d *departure) string {
	kubeconfig := "FILE"
	if d.given() {
		kubeconfig = cmp.Or(d.kubeconfig, *p.hubFlags.KubeConfig)
	}
	return "kubectl" + flagWord("kubeconfig", kubeconfig) + flagWord("context", d.context) +
		" delete clusterrolebindings,rolebindings,clusterroles,roles --all-namespaces --selector=" + reconciledSelector
}
