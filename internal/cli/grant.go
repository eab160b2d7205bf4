package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/access"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/kube"
)

type grantOptions struct {
	bindingFlags
	overwrite, wait bool
	dryRun          dryRun
	timeout         time.Duration
	output          format
}

func (p *plugin) grantCommand() *cobra.Command {
	o := &grantOptions{}
	command := &cobra.Command{
		Use:   "grant NAME",
		Short: "Give subjects a role in members, by writing a FleetBinding",
		Long: `Write the FleetBinding NAME, and wait until it is bound in every cluster. Say who, where and what.
A --clusterrole applies to the whole member unless --namespace or --namespace-selector narrows it.

To end the access: kubectl delete fleetbinding NAME`,
		Example: `  # Admin for two hours
  kubectl fleetauth grant oncall --user=ada --cluster=prod --clusterrole=admin --for=2h

  # A manifest to commit
  kubectl fleetauth grant dev --group=dev --cluster-selector=env=staging --clusterrole=edit --namespace=team-a --dry-run -o yaml`,
		Args:              oneName,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			if err := checkFilled(command); err != nil {
				return err
			}
			return p.grant(command.Context(), args[0], o)
		},
	}
	o.addTo(command)
	o.output.addTo(command)
	o.dryRun.addTo(command, "Write nothing: client needs no hub, and server has the hub check the FleetBinding")
	addTimeout(command, &o.timeout)
	command.Flags().BoolVar(&o.overwrite, "overwrite", false, "Replace a FleetBinding of that name that says something else")
	command.Flags().BoolVar(&o.wait, "wait", true, "Wait until the roles are bound in every cluster")
	_ = command.RegisterFlagCompletionFunc("cluster", p.completeCluster)
	return command
}

func (p *plugin) grant(ctx context.Context, name string, o *grantOptions) error {
	spec, err := o.spec(time.Now())
	if err != nil {
		return err
	}
	wanted := &v1alpha1.FleetBinding{TypeMeta: v1alpha1.TypeOf("FleetBinding"), ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	outcome := "would be written (dry run)"
	if o.dryRun != dryRunClient {
		if outcome, err = p.submit(ctx, wanted, o); err != nil {
			return err
		}
	}
	if o.output != "" {
		return o.output.print(p.Out, wanted)
	}
	fmt.Fprintf(p.Out, "FleetBinding %s %s. Expires: %s.\n", name, outcome, access.Expiry(spec.ExpiresAt))
	return nil
}

func (p *plugin) submit(ctx context.Context, wanted *v1alpha1.FleetBinding, o *grantOptions) (outcome string, _ error) {
	hub, err := p.hub()
	if err != nil {
		return "", err
	}
	if o.dryRun == dryRunServer {
		if err := access.Write(ctx, hub.DryRun(), wanted, o.overwrite); err != nil {
			return "", err
		}
		return "is accepted by the hub (dry run), and " + matching(ctx, hub, wanted), nil
	}
	if err := access.Write(ctx, hub, wanted, o.overwrite); err != nil || !o.wait {
		return "is written", err
	}
	status, err := access.Await(ctx, hub, wanted.Name, kube.Waiter{Timeout: o.timeout, Progress: p.progress})
	outcome = fmt.Sprintf("is Ready in %d of %[1]d clusters", status.ClustersSynced)
	if status.SkippedHub != "" {
		p.progress(fmt.Sprintf("Cluster %s is the hub, which holds every member's tokens. To grant it too, add --include-hub --overwrite.", status.SkippedHub))
		outcome += ", and leaves out the hub, " + status.SkippedHub
	}
	return outcome, err
}

// matching says which Clusters a FleetBinding would reach now.
func matching(ctx context.Context, hub *kube.Server, wanted *v1alpha1.FleetBinding) string {
	clusters, err := access.Clusters(ctx, hub)
	if err != nil {
		return "you may not list the Clusters that it matches"
	}
	var names []string
	binding, skipped := grant.ParseFleetBinding(wanted), ""
	for _, cluster := range clusters {
		if binding.Reaches(grant.ClusterOf(&cluster)) {
			names = append(names, cluster.Name)
		} else if binding.Skips(grant.ClusterOf(&cluster)) {
			skipped = ", leaving out the hub, " + cluster.Name
		}
	}
	if len(names) == 0 {
		return "matches no cluster" + skipped
	}
	return "matches " + strings.Join(names, ", ") + skipped
}
