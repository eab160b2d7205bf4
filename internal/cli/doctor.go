package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// The results of a check.
const (
	ResultOK      = "ok"
	ResultWarning = "warning"
	ResultFailed  = "failed"
	// ResultUnknown means that the check could not be made, which is never taken for a pass.
	ResultUnknown = "unknown"
)

// Finding is the result of one of doctor's checks.
type Finding struct {
	Check  string `json:"check"`
	Result string `json:"result"`
	Detail string `json:"detail"`
	// Fix is printed as it is, so any free text in it has to pass through shellWord.
	Fix string `json:"fix,omitempty"`
}

// Diagnosis is the answer of doctor.
type Diagnosis struct {
	Findings []Finding `json:"findings"`
}

func passed(check, detail string) Finding { return Finding{check, ResultOK, detail, ""} }

func failed(check, detail, fix string) Finding { return Finding{check, ResultFailed, detail, fix} }

func unchecked(check string, err error) Finding {
	if apierrors.IsForbidden(err) {
		return Finding{check, ResultUnknown, err.Error(), "run doctor as an admin of the hub"}
	}
	return Finding{check, ResultUnknown, err.Error(), "mend the other findings, and run doctor again"}
}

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
	// A hub that does not answer is one error, and not a finding for each check.
	if _, err := hub.whoAmI(ctx); err != nil {
		return onHub("reaching the hub", err)
	}
	findings := slices.Concat(checkInstall(ctx, hub), checkClusters(ctx, hub, o.cluster), checkFleetBindings(ctx, hub), checkNearMisses(ctx, hub))
	flags := p.hubWords(hub)
	for i := range findings {
		findings[i].Fix = withFlags(findings[i].Fix, flags)
	}
	if o.output != "" {
		err = o.output.print(p.Out, Diagnosis{findings})
	} else {
		err = p.printFindings(findings)
	}
	bad := slices.DeleteFunc(findings, func(f Finding) bool { return f.Result == ResultOK || f.Result == ResultWarning })
	if err != nil || len(bad) == 0 {
		return err
	}
	return exitError{fmt.Errorf("%d of the checks did not pass", len(bad)), ExitNo}
}

func (p *plugin) printFindings(findings []Finding) error {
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
