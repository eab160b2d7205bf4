package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/member"
)

type joinOptions struct {
	memberFlags
	namespace, endpoint, proxyURL string
	labels                        map[string]string
	lifetime, timeout             time.Duration
	takeOver                      bool
	dryRun                        dryRun
	output                        format
	// changed reports whether a flag was given.
	changed func(flag string) bool
}

func (p *plugin) joinCommand() *cobra.Command {
	o := &joinOptions{}
	command := &cobra.Command{
		Use:   "join NAME --cluster-kubeconfig=FILE",
		Short: "Make a cluster a member of the fleet",
		Long: `Make a cluster a member of the fleet: create two accounts in it, store their tokens on the hub,
declare a Cluster, and wait until that is Ready. Your own credentials are not stored.

It is safe to run again. That issues new tokens, and keeps each setting whose flag is left out.`,
		Example: `  kubectl fleetauth join prod --cluster-kubeconfig=prod.kubeconfig --labels=env=prod

  # The hub reaches the member at another address than you do
  kubectl fleetauth join dev --cluster-context=kind-dev --endpoint=https://dev-control-plane:6443`,
		Args:              oneName,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(command *cobra.Command, args []string) error { return p.join(command.Context(), args[0], o) },
	}
	flags := command.Flags()
	o.changed = flags.Changed
	o.addTo(command)
	o.output.addTo(command)
	addTimeout(command, &o.timeout)
	flags.Lookup("ca-file").Usage = "PEM file with the CA by which the hub verifies the member (default: the kubeconfig's)"
	flags.StringVar(&o.namespace, "cluster-namespace", v1alpha1.DefaultJoinNamespace, "Namespace of the Secrets on the hub and of the accounts in the member")
	flags.StringVar(&o.endpoint, "endpoint", "", "URL at which the hub reaches the member (default: the kubeconfig's)")
	flags.StringVar(&o.proxyURL, "proxy-url", "", "http, https or socks5 proxy through which the hub reaches the member")
	flags.StringToStringVar(&o.labels, "labels", nil, "Labels to add to the Cluster, such as env=prod,region=eu")
	flags.DurationVar(&o.lifetime, "token-lifetime", member.DefaultTokenLifetime, "Lifetime to ask for, now and at each renewal")
	flags.BoolVar(&o.takeOver, "take-over", false, "Take the member from the hub that holds it, and revoke that hub's tokens")
	o.dryRun.addTo(command, "Make every check and list what would be written, but write nothing")
	return command
}

func (p *plugin) join(ctx context.Context, name string, o *joinOptions) error {
	j, err := p.planJoin(ctx, name, o)
	if err != nil {
		return err
	}
	if o.dryRun != "" {
		return p.printPlan(j, o.output)
	}
	if err := p.evict(ctx, j); err != nil {
		return err
	}
	p.progress("Creating the accounts in namespace %s of the member", j.secrets.namespace)
	if err := applyAccounts(ctx, j.admin, claim{j.hubIdentity, name, j.secrets.namespace}); err != nil {
		return err
	}
	p.progress("Storing their tokens on the hub")
	if err := j.secrets.issue(ctx, j.hub, j.admin); err != nil {
		return err
	}
	if _, err := j.declare(ctx, j.hub); err != nil {
		return err
	}
	cluster, err := p.awaitCluster(ctx, j.hub, j.secrets, o.timeout)
	if err != nil {
		return err
	}
	return p.printJoined(ctx, j.hub, cluster, o.output)
}

// evict revokes the tokens of the member's last holder. It comes before the new claim, or a join
// that was interrupted between the two would never revoke them.
func (p *plugin) evict(ctx context.Context, j *joinPlan) error {
	if !j.evicts() {
		return nil
	}
	p.progress("Revoking the earlier tokens of the accounts in namespace %s of the member", j.claim.namespace)
	err := deleteAccounts(ctx, j.admin, j.claim.namespace, isNamespaced)
	if err != nil || !j.heldElsewhere() && !j.unclaimed() {
		return err
	}
	// Until then the other hub would undo this one's writes, and could mint tokens of the new accounts.
	p.progress("Waiting %s for the member to forget the other hub's tokens", tokenCacheTime)
	select {
	case <-time.After(tokenCacheTime):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// declare writes the Cluster, and keeps what others have set on it.
func (j *joinPlan) declare(ctx context.Context, hub client.Client) (cluster *v1alpha1.Cluster, err error) {
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		cluster = &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: j.name}}
		_, err := controllerutil.CreateOrPatch(ctx, hub, cluster, func() error {
			j.spec.Suspend = cluster.Spec.Suspend
			cluster.Spec = j.spec
			for key, value := range j.labels {
				metav1.SetMetaDataLabel(&cluster.ObjectMeta, key, value)
			}
			return nil
		})
		return err
	})
	return cluster, onHub("declaring the Cluster (its spec comes from --endpoint, --proxy-url and --tls-server-name)", err)
}

func (p *plugin) printPlan(j *joinPlan, output format) error {
	if output != "" {
		return output.print(p.Out, &v1alpha1.Cluster{
			TypeMeta: typeOf("Cluster"), ObjectMeta: metav1.ObjectMeta{Name: j.name, Labels: j.preview.Labels}, Spec: j.preview.Spec,
		})
	}
	objects, err := accountObjects(j.secrets.namespace)
	if err != nil {
		return err
	}
	rows := [][]string{{"WHERE", "WOULD", "OBJECT"}}
	if j.evicts() {
		rows = append(rows, []string{"member", "revoke", "the tokens of the accounts in namespace " + j.claim.namespace})
	}
	rows = append(rows, []string{"both", "ensure", "Namespace " + j.secrets.namespace})
	for _, object := range objects {
		rows = append(rows, []string{"member", "write", describe(object)})
	}
	return printTable(p.Out, append(rows,
		[]string{"hub", "write", "Secret " + j.spec.SecretRef.Key().String()},
		[]string{"hub", "write", "Secret " + j.spec.ImpersonatorSecretRef.Key().String()},
		[]string{"hub", "write", "Cluster " + j.name + ", at " + j.spec.APIEndpoint}))
}

func typeOf(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: kind}
}

func (p *plugin) printJoined(ctx context.Context, hub *server, cluster *v1alpha1.Cluster, output format) error {
	if output != "" {
		cluster.TypeMeta, cluster.ManagedFields = typeOf("Cluster"), nil
		return output.print(p.Out, cluster)
	}
	if cluster.Spec.Suspend {
		fmt.Fprintf(p.Out, "Cluster %s has new tokens, and is still suspended: set spec.suspend to false to resume.\n", cluster.Name)
		return nil
	}
	// If the hub does not say who the caller is, the command has a group to fill in.
	caller, _ := hub.whoAmI(ctx)
	fmt.Fprintf(p.Out, `Cluster %s is Ready (Kubernetes %s). Its tokens expire at %s, and the operator renews them.

To get access, grant a role and add the cluster to your kubeconfig:

  %s
  kubectl fleetauth kubeconfig --merge
`, cluster.Name, visible(cluster.Status.KubernetesVersion), expiry(cluster.Status.TokenExpiry), grantCommandFor(caller.User, cluster.Name))
	return nil
}
