package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

type rotateOptions struct {
	memberFlags
	timeout time.Duration
}

// rotation is a rotate that has passed its checks.
type rotation struct {
	*standing
	hub, admin *server
	secrets    credentials
	old        []*corev1.Secret
}

func (p *plugin) rotateCommand() *cobra.Command {
	o := &rotateOptions{}
	command := &cobra.Command{
		Use:   "rotate NAME --cluster-kubeconfig=FILE",
		Short: "Replace a member's tokens, and revoke all earlier ones",
		Long: `Replace a member's tokens now. The two accounts are recreated, which revokes every token that they
ever had. It returns once the Cluster is Ready with the new tokens and the member rejects the old.`,
		Example:           "  kubectl fleetauth rotate prod --cluster-kubeconfig=prod.kubeconfig",
		Args:              oneName,
		ValidArgsFunction: p.completeClusterArgument,
		RunE:              func(command *cobra.Command, args []string) error { return p.rotate(command.Context(), args[0], o) },
	}
	o.addTo(command)
	addTimeout(command, &o.timeout)
	return command
}

func (p *plugin) rotate(ctx context.Context, name string, o *rotateOptions) error {
	r, err := p.planRotation(ctx, name, o)
	if err != nil {
		return err
	}
	p.progress("Recreating the accounts in namespace %s of the member", r.secrets.namespace)
	if err := r.replace(ctx); err != nil {
		return fmt.Errorf("%w\nThe old tokens may be revoked already: run rotate again to finish", err)
	}
	cluster, err := p.awaitCluster(ctx, r.hub, r.secrets, o.timeout)
	if err != nil {
		return err
	}
	if err := p.await(ctx, o.timeout, "the member to reject the old tokens", func() (string, error) { return r.stillAccepted(ctx) }); err != nil {
		return err
	}
	fmt.Fprintf(p.Out, "Cluster %s has new tokens, which expire at %s. The old ones are revoked.\n", name, expiry(cluster.Status.TokenExpiry))
	return nil
}

func (p *plugin) planRotation(ctx context.Context, name string, o *rotateOptions) (r *rotation, err error) {
	r = &rotation{}
	if r.admin, err = p.openMember(&o.memberFlags); err != nil {
		return nil, err
	}
	if r.hub, err = p.verifiedHub(); err != nil {
		return nil, err
	}
	if r.standing, err = readStanding(ctx, r.hub, name); err != nil {
		return nil, err
	}
	if r.cluster == nil || r.secret == nil || !r.cluster.DeletionTimestamp.IsZero() {
		return nil, fmt.Errorf("the hub has no live Cluster %q with a token to replace; see `kubectl get fcl`, or use join", name)
	}
	if err := r.inspect(ctx, r.admin); err != nil {
		return nil, err
	}
	r.secrets = credentials{cluster: name, namespace: r.secret.Namespace, identity: r.identity, sameEndpoint: r.cluster.Spec.APIEndpoint == r.admin.endpoint()}
	r.secrets.keep(r.secret)
	switch {
	case r.anotherMember():
		return nil, errWrongMember(r.admin, name)
	case r.heldElsewhere():
		return nil, fmt.Errorf("this member is held by %s; to move it here, join with --take-over", r.otherHub())
	case !r.secrets.serve(r.cluster):
		return nil, errDeclared(name)
	case !r.heldHere():
		return nil, fmt.Errorf("the member does not have the accounts of the Cluster %q; use join", name)
	}
	if r.old, err = r.secrets.checkFree(ctx, r.hub); err != nil {
		return nil, err
	}
	if err := rehearseRevoking(ctx, r.admin, r.secrets.namespace, isAccount); err != nil {
		return nil, err
	}
	return r, r.secrets.rehearse(ctx, r.hub, r.admin, r.hubIdentity)
}

func errDeclared(name string) error {
	return fmt.Errorf("the Cluster %q was declared without join, and has Secrets of its own; put new tokens in those, or unjoin it first", name)
}

// replace does not pause between its steps, so that the member's token cache can bridge the gap.
func (r *rotation) replace(ctx context.Context) error {
	if err := r.renewClaim(ctx, r.admin); err != nil {
		return err
	}
	if err := deleteAccounts(ctx, r.admin, r.secrets.namespace, isAccount); err != nil {
		return err
	}
	if err := applyAccounts(ctx, r.admin, claim{r.hubIdentity, r.name, r.secrets.namespace}); err != nil {
		return err
	}
	return r.secrets.issue(ctx, r.hub, r.admin)
}

func (r *rotation) stillAccepted(ctx context.Context) (string, error) {
	for _, secret := range r.old {
		if claimsOf(secret).AccountUID() == "" {
			continue
		}
		config := rest.AnonymousClientConfig(r.admin.config)
		config.BearerToken = tokenOf(secret)
		holder, err := newServer(config)
		if err == nil {
			_, err = holder.whoAmI(ctx)
		}
		if err == nil {
			return fmt.Sprintf("it remembers them for up to %s", tokenCacheTime), nil
		} else if !apierrors.IsUnauthorized(err) {
			return "", inMember("trying an old token", withoutToken(err, config.BearerToken))
		}
	}
	return "", nil
}
