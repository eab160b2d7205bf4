package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
)

// grantPatience is short, because whoever breaks glass needs to hear of a failure at once.
const grantPatience = 2 * time.Second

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
		RunE:              func(command *cobra.Command, args []string) error { return p.grant(command.Context(), args[0], o) },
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
	wanted := &v1alpha1.FleetBinding{TypeMeta: typeOf("FleetBinding"), ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	outcome := "would be written (dry run)"
	if o.dryRun != dryRunClient {
		if outcome, err = p.submit(ctx, wanted, o); err != nil {
			return err
		}
	}
	if o.output != "" {
		return o.output.print(p.Out, wanted)
	}
	fmt.Fprintf(p.Out, "FleetBinding %s %s. Expires: %s.\n", name, outcome, expiry(spec.ExpiresAt))
	return nil
}

func (p *plugin) submit(ctx context.Context, wanted *v1alpha1.FleetBinding, o *grantOptions) (outcome string, _ error) {
	hub, err := p.hub()
	if err != nil {
		return "", err
	}
	if o.dryRun == dryRunServer {
		return "is accepted by the hub (dry run)", writeBinding(ctx, client.NewDryRunClient(hub), wanted, o.overwrite)
	}
	if err := writeBinding(ctx, hub, wanted, o.overwrite); err != nil || !o.wait {
		return "is written", err
	}
	status, err := p.awaitBinding(ctx, hub, wanted.Name, o.timeout)
	outcome = fmt.Sprintf("is Ready in %d of %[1]d clusters", status.ClustersSynced)
	if status.SkippedHub != "" {
		p.progress("Cluster %s is the hub, which holds every member's tokens. To grant it too, add --include-hub --overwrite.", status.SkippedHub)
		outcome += ", and leaves out the hub, " + status.SkippedHub
	}
	return outcome, err
}

func writeBinding(ctx context.Context, hub client.Client, wanted *v1alpha1.FleetBinding, overwrite bool) error {
	taken := fmt.Errorf("the FleetBinding %q exists and says something else; choose another name, or replace it with --overwrite", wanted.Name)
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		stored := &v1alpha1.FleetBinding{ObjectMeta: metav1.ObjectMeta{Name: wanted.Name}}
		_, err := controllerutil.CreateOrUpdate(ctx, hub, stored, func() error {
			if stored.ResourceVersion != "" && !overwrite && !repeats(wanted.Spec, stored) {
				return taken
			}
			stored.Spec = wanted.Spec
			return nil
		})
		return err
	})
	if errors.Is(err, taken) {
		return err
	}
	return onHub("writing the FleetBinding", err)
}

// repeats reports whether a spec is that of a stored binding, or grants an expired one for a new term.
func repeats(spec v1alpha1.FleetBindingSpec, stored *v1alpha1.FleetBinding) bool {
	if spec.ExpiresAt != nil && !grant.ParseFleetBinding(stored).Live(time.Now()) {
		spec.ExpiresAt = stored.Spec.ExpiresAt
	}
	return equality.Semantic.DeepEqual(spec, stored.Spec)
}

func (p *plugin) awaitBinding(ctx context.Context, hub *server, name string, timeout time.Duration) (status v1alpha1.FleetBindingStatus, err error) {
	fineAt := time.Now()
	err = p.await(ctx, timeout, "FleetBinding "+name, func() (string, error) {
		binding := &v1alpha1.FleetBinding{}
		if err := hub.Get(ctx, client.ObjectKey{Name: name}, binding); err != nil {
			return "", onHub("reading the FleetBinding", err)
		}
		status = binding.Status
		switch ready := currentReady(binding.Status.Conditions, binding.Generation); {
		case ready == nil || ready.Reason == v1alpha1.ReasonProgressing:
			fineAt = time.Now()
			return "it is not bound everywhere yet", nil
		case ready.Status == metav1.ConditionTrue:
			return "", nil
		case time.Since(fineAt) > grantPatience:
			return "", errNotBound(binding, ready)
		default:
			return ready.Message, nil
		}
	})
	if errors.Is(err, errTimeout) {
		err = fmt.Errorf("%w; it is written and stays, so see `kubectl fleetauth doctor`", err)
	}
	return status, err
}

func errNotBound(binding *v1alpha1.FleetBinding, ready *metav1.Condition) error {
	if ready.Reason == v1alpha1.ReasonNoClustersMatched {
		return fmt.Errorf("the FleetBinding is written, but %s\nCorrect it with --overwrite, or run: kubectl delete fleetbinding %s", ready.Message, binding.Name)
	}
	causes := []string{ready.Message}
	for i, failure := range binding.Status.Failures {
		// The condition's message is the first failure.
		if i > 0 {
			causes = append(causes, strings.TrimPrefix(failure.Cluster+": "+failure.Message, ": "))
		}
	}
	return fmt.Errorf("the FleetBinding is written, but bound in full in only %d of %d clusters:\n  %s\n"+
		"It applies wherever it can. Mend the cause, correct it with --overwrite, or run: kubectl delete fleetbinding %s",
		binding.Status.ClustersSynced, binding.Status.ClustersMatched, strings.Join(causes, "\n  "), binding.Name)
}
