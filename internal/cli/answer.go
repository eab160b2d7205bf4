package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/access"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/kube"
)

// answerWait is how long an answer waits for the operator. The answer is stored without it.
const answerWait = 10 * time.Second

func (p *plugin) approveCommand() *cobra.Command {
	var shorter term
	var dry dryRun
	command := &cobra.Command{
		Use:   "approve NAME",
		Short: "Show what a request gives, and approve it",
		Example: `  kubectl fleetauth approve prod-admin-x7k2p --dry-run
  kubectl fleetauth approve prod-admin-x7k2p --for=30m`,
		Args:              oneName,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			duration, err := shorter.duration(command)
			if err != nil {
				return err
			}
			return p.approve(command.Context(), args[0], duration, dry)
		},
	}
	command.Flags().Var(&shorter, "for", "Give the access for only this long")
	dry.addTo(command, "Show what it gives, and have the hub check the approval, but store nothing")
	return command
}

func (p *plugin) approve(ctx context.Context, name string, duration v1alpha1.Duration, dry dryRun) error {
	desk, err := p.desk(ctx)
	if err != nil {
		return err
	}
	request, err := desk.Await(ctx, name, kube.Waiter{Timeout: answerWait, Progress: p.progress}, access.Seen)
	if err != nil {
		return err
	}
	if desk.Approved(request) {
		return fmt.Errorf("you have approved this request already, and it is %s: %s", request.Status.Phase, request.Status.Message)
	}
	if err := p.printOffer(request, duration); err != nil {
		return err
	}
	add := func(spec *v1alpha1.AccessRequestSpec) {
		spec.Approvals = append(spec.Approvals, v1alpha1.Approval{Approver: desk.Caller.User, Duration: duration})
	}
	if dry != "" {
		return desk.Answer(ctx, request, add, client.DryRunAll)
	}
	return p.answer(ctx, desk, request, add)
}

func (p *plugin) printOffer(request *v1alpha1.AccessRequest, duration v1alpha1.Duration) error {
	spec := &request.Spec
	term := min(spec.Term(), cmp.Or(duration, spec.Duration).Value())
	rows := [][]string{{"Requester:", spec.Requester}, {"Reason:", string(spec.Reason)}, {"Cluster:", spec.Cluster}, {"For:", string(v1alpha1.DurationOf(term))}}
	for _, approval := range spec.Approvals {
		rows = append(rows, []string{"Approved by:", approval.Approver})
	}
	for _, role := range request.Status.Roles {
		rows = append(rows, []string{"Role:", grant.RoleName(role) + " in " + cmp.Or(strings.Join(grant.RoleScope(role), ","), "the whole cluster")})
		for _, rule := range role.Rules {
			rows = append(rows, []string{"", describeRule(rule)})
		}
	}
	return printTable(p.Out, rows)
}

func describeRule(rule v1alpha1.PolicyRule) string {
	targets := rule.NonResourceURLs
	for _, group := range rule.APIGroups {
		for _, resource := range rule.Resources {
			targets = append(targets, access.ResourceName(group, resource))
		}
	}
	return strings.TrimSuffix(listed(rule.Verbs)+" on "+listed(targets)+" named "+strings.Join(rule.ResourceNames, ","), " named ")
}

// answer stores an answer, and prints the request once the operator has acted on it.
func (p *plugin) answer(ctx context.Context, desk *access.Desk, request *v1alpha1.AccessRequest, add func(*v1alpha1.AccessRequestSpec)) error {
	if err := desk.Answer(ctx, request, add); err != nil {
		return err
	}
	after, err := desk.Await(ctx, request.Name, kube.Waiter{Timeout: answerWait, Progress: func(string) {}}, func(now *v1alpha1.AccessRequest) (string, error) {
		if now.Status.Message == request.Status.Message {
			return "unchanged", nil
		}
		return "", nil
	})
	if errors.Is(err, kube.ErrTimeout) {
		fmt.Fprintf(p.Out, "Your answer to %s is stored. The operator has not updated its status yet.\n", request.Name)
		return nil
	} else if err != nil {
		return err
	}
	return p.printRequest(after, "")
}

func (p *plugin) end(ctx context.Context, name string, add func(spec *v1alpha1.AccessRequestSpec, caller string)) error {
	desk, err := p.desk(ctx)
	if err != nil {
		return err
	}
	request, err := desk.Get(ctx, name)
	if err != nil {
		return err
	}
	return p.answer(ctx, desk, request, func(spec *v1alpha1.AccessRequestSpec) { add(spec, desk.Caller.User) })
}

func (p *plugin) denyCommand() *cobra.Command {
	var text string
	command := &cobra.Command{
		Use:               "deny NAME",
		Short:             "Refuse a pending request",
		Example:           `  kubectl fleetauth deny prod-admin-x7k2p --reason="use staging"`,
		Args:              oneName,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			reason, err := parseReason(text)
			if err != nil {
				return err
			}
			return p.end(command.Context(), args[0], func(spec *v1alpha1.AccessRequestSpec, caller string) {
				spec.Denial = &v1alpha1.Denial{Approver: caller, Reason: reason}
			})
		},
	}
	command.Flags().StringVar(&text, "reason", "", "Why; shown to the requester, and kept")
	return command
}

func (p *plugin) revokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "revoke NAME",
		Short:             "End a request now, as its author or as an approver",
		Long:              "End a pending or active AccessRequest now. To end a FleetBinding, delete it.",
		Example:           "  kubectl fleetauth revoke prod-admin-x7k2p",
		Args:              oneName,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			return p.end(command.Context(), args[0], func(spec *v1alpha1.AccessRequestSpec, caller string) { spec.RevokedBy = cmp.Or(spec.RevokedBy, caller) })
		},
	}
}
