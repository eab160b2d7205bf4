package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/access"
	"github.com/fleetauth/fleetauth/internal/kube"
)

type lockOptions struct {
	subjectFlags
	termFlags
	clusters         []string
	reason           string
	overwrite, force bool
	dryRun           dryRun
	output           format
}

func (p *plugin) lockCommand() *cobra.Command {
	o := &lockOptions{}
	command := &cobra.Command{
		Use:   "lock NAME",
		Short: "Shut someone out of members, whatever grants they have",
		Long: `Write the Lock NAME. The gateway refuses its subjects with the reason, and ends their open streams.
It does not cover the hub itself, or a member's own logins.`,
		Example: `  kubectl fleetauth lock alice-left --user=alice --reason="left the company"
  kubectl fleetauth lock freeze --group=dev --cluster=prod --for=2d --reason="release freeze"`,
		Args:              oneName,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(command *cobra.Command, args []string) error { return p.lock(command, args[0], o) },
	}
	o.subjectFlags.addTo(command)
	o.termFlags.addTo(command, "Lock")
	o.output.addTo(command)
	o.dryRun.addTo(command, "Write nothing: client needs no hub, and server has the hub check the Lock")
	flags := command.Flags()
	flags.StringSliceVar(&o.clusters, "cluster", nil, "Lock only these Clusters, and not all")
	flags.StringVar(&o.reason, "reason", "", "Why; shown to whoever is refused")
	flags.BoolVar(&o.overwrite, "overwrite", false, "Replace a Lock of that name that says something else")
	flags.BoolVar(&o.force, "force", false, "Write a Lock that names you, which only someone else can remove, or a name that looks like a list")
	_ = command.RegisterFlagCompletionFunc("cluster", p.completeCluster)
	return command
}

func (o *lockOptions) spec(command *cobra.Command) (spec v1alpha1.LockSpec, err error) {
	if err := checkFilled(command); err != nil {
		return spec, err
	}
	var who, when, why error
	spec.Subjects, who = o.subjects()
	for _, subject := range spec.Subjects {
		// An LDAP name has commas too, but also an equals sign.
		if strings.Contains(subject.Name, ",") && !strings.Contains(subject.Name, "=") && !o.force {
			who = usagef("%q would be locked as one name; repeat the flag for each name, or add --force", subject.Name)
		}
	}
	spec.ExpiresAt, when = o.end(time.Now())
	spec.Reason, why = parseReason(o.reason)
	if spec.ClusterNames, err = o.clusters, errors.Join(who, when, why); err != nil {
		return spec, exitError{err, ExitUsage}
	}
	return spec, nil
}

func (p *plugin) lock(command *cobra.Command, name string, o *lockOptions) error {
	spec, err := o.spec(command)
	if err != nil {
		return err
	}
	wanted := &v1alpha1.Lock{TypeMeta: v1alpha1.TypeOf("Lock"), ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	if o.dryRun != dryRunClient {
		if err := p.writeLock(command.Context(), wanted, o); err != nil {
			return err
		}
	}
	if o.output != "" {
		return o.output.print(p.Out, wanted)
	}
	outcome, where := "holds", "every cluster"
	if o.dryRun != "" {
		outcome = "would hold (dry run)"
	}
	if len(spec.ClusterNames) > 0 {
		where = listed(spec.ClusterNames)
	}
	fmt.Fprintf(p.Out, "Lock %s %s on %s. Expires: %s.\n", name, outcome, where, access.Expiry(spec.ExpiresAt))
	return nil
}

func (p *plugin) writeLock(ctx context.Context, wanted *v1alpha1.Lock, o *lockOptions) error {
	hub, err := p.hub()
	if err != nil {
		return err
	}
	caller, err := hub.WhoAmI(ctx)
	if err != nil {
		return kube.OnHub("asking the hub who you are", err)
	}
	if caller.Among(wanted.Spec.Subjects) && !o.force {
		// If the hub would refuse it anyway, --force is no way on.
		if err := access.WriteLock(ctx, hub.DryRun(), wanted, o.overwrite); err != nil {
			return err
		}
		return usagef("this Lock would name you or one of your groups, and you could not remove it; add --force if you mean that")
	}
	if o.dryRun == dryRunServer {
		hub = hub.DryRun()
	}
	return access.WriteLock(ctx, hub, wanted, o.overwrite)
}

func (p *plugin) unlockCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "unlock NAME",
		Short:             "Remove a Lock",
		Long:              "Remove the Lock NAME. Its subjects' grants count again, unless another Lock names them.",
		Example:           "  kubectl fleetauth unlock alice-left",
		Args:              oneName,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			hub, err := p.hub()
			if err != nil {
				return err
			}
			if err := hub.Delete(command.Context(), &v1alpha1.Lock{ObjectMeta: metav1.ObjectMeta{Name: args[0]}}); apierrors.IsNotFound(err) {
				fmt.Fprintln(p.Out, p.suggest(fmt.Sprintf("The hub has no Lock %s; see `kubectl get locks.fleetauth.io`.", args[0])))
				return nil
			} else if err != nil {
				return kube.OnHub("removing the Lock", err)
			}
			fmt.Fprintf(p.Out, "Lock %s is removed.\n", args[0])
			return nil
		},
	}
}
