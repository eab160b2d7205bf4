package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/fleetauth/fleetauth/internal/doctor"
	"github.com/fleetauth/fleetauth/internal/kube"
	"github.com/fleetauth/fleetauth/internal/membership"
	"github.com/fleetauth/fleetauth/internal/shell"
)

type doctorOptions struct {
	memberFlags
	cluster, component string
	output             format
}

func (p *plugin) doctorCommand() *cobra.Command {
	o := &doctorOptions{}
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the install, the Clusters and the grants, and print a fix for each failure",
		Long: `Check the install, every Cluster and FleetBinding, and roles that look like grants but are not.
It changes nothing, prints a fix for each failure, and exits with 3 if there is one.

With --component it checks instead whether a ServiceAccount in a member may ask that member who its
callers are, and prints the FleetBinding that lets it. It asks through the gateway, as you, unless
--cluster-kubeconfig is given.`,
		Example: `  kubectl fleetauth doctor

  # Why does this component answer its scraper with 401 or 500?
  kubectl fleetauth doctor --cluster=prod --component=kube-system/cloud-controller-manager`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("component") || o.given() {
				return p.examineComponent(command.Context(), o)
			}
			return p.doctor(command.Context(), o)
		},
	}
	o.addTo(command)
	o.output.addTo(command)
	command.Flags().StringVar(&o.cluster, "cluster", "", "Check only this one of the Clusters")
	command.Flags().StringVar(&o.component, "component", "", "ServiceAccount in the --cluster to check for delegated auth, as NAMESPACE/NAME")
	_ = command.RegisterFlagCompletionFunc("cluster", p.completeCluster)
	return command
}

func (p *plugin) doctor(ctx context.Context, o *doctorOptions) error {
	hub, err := p.hub()
	if err != nil {
		return err
	}
	findings, err := doctor.Check(ctx, hub, o.cluster)
	if err != nil {
		return err
	}
	flags := p.hubWords()
	for i := range findings {
		findings[i].Fix = shell.WithFlags(findings[i].Fix, flags)
	}
	if o.output != "" {
		err = o.output.print(p.Out, doctor.Diagnosis{Findings: findings})
	} else {
		err = p.printFindings(findings)
	}
	bad := slices.DeleteFunc(findings, func(f doctor.Finding) bool { return f.Result == doctor.ResultOK || f.Result == doctor.ResultWarning })
	if err != nil || len(bad) == 0 {
		return err
	}
	return exitError{fmt.Errorf("%d of the checks did not pass", len(bad)), ExitNo}
}

func (p *plugin) printFindings(findings []doctor.Finding) error {
	rows := [][]string{{"RESULT", "CHECK", "DETAIL"}}
	for _, finding := range findings {
		rows = append(rows, []string{finding.Result, finding.Check, finding.Detail})
	}
	if err := printTable(p.Out, rows); err != nil {
		return err
	}
	for _, finding := range findings {
		if finding.Fix != "" {
			fmt.Fprintf(p.Out, "\nTo fix %s:\n  %s\n", visible(finding.Check), finding.Fix)
		}
	}
	return nil
}

func (p *plugin) examineComponent(ctx context.Context, o *doctorOptions) error {
	if o.cluster == "" || o.component == "" {
		return usagef("to check a component, give both --cluster=NAME and --component=NAMESPACE/NAME")
	}
	account, err := parseAccount("--component", o.component)
	if err != nil {
		return err
	}
	member, err := p.wayInto(ctx, o)
	if err != nil {
		return err
	}
	d, err := doctor.CheckComponent(ctx, member, o.cluster, account)
	if err != nil {
		return fmt.Errorf("asking the member: %w; this needs create on subjectaccessreviews there, so get that through a grant, or give --cluster-kubeconfig", err)
	}
	if found, err := member.Find(ctx, account.Namespace, account.Name, &corev1.ServiceAccount{}); !found && err == nil {
		p.progress(fmt.Sprintf("The member has no ServiceAccount %s yet; check the spelling", d.Component))
	}
	if err := p.printComponent(d, o.output); err != nil || d.FleetBinding == nil {
		return err
	}
	return exitError{fmt.Errorf("%s lacks rights in %s; apply the FleetBinding above to the hub", d.Component, d.Cluster), ExitNo}
}

func (p *plugin) wayInto(ctx context.Context, o *doctorOptions) (*kube.Server, error) {
	if err := checkName(o.cluster); err != nil {
		return nil, err
	}
	hub, err := p.hub()
	if err != nil {
		return nil, err
	}
	if !o.given() {
		return hub.Through(o.cluster)
	}
	cluster, err := hub.Cluster(ctx, o.cluster)
	if err != nil {
		return nil, err
	}
	member, err := p.openMember(&o.memberFlags)
	if err != nil {
		return nil, err
	}
	identity, err := member.Identity(ctx)
	if err == nil && identity != cluster.Status.Identity {
		return nil, membership.WrongMemberError(member, o.cluster)
	}
	return member, kube.InMember("reaching the member", err)
}

// printComponent writes its text as comments, so that the whole of it can be applied.
func (p *plugin) printComponent(d *doctor.ComponentDiagnosis, output format) error {
	if output != "" {
		return output.print(p.Out, d)
	}
	if d.FleetBinding == nil {
		fmt.Fprintf(p.Out, "# In %s, %s has every right that delegated auth needs.\n", d.Cluster, d.Component)
		return nil
	}
	fmt.Fprintf(p.Out, "# In %s, %s may not:\n#   %s\n", d.Cluster, d.Component, strings.Join(d.Lacking, "\n#   "))
	return format("yaml").print(p.Out, d.FleetBinding)
}
