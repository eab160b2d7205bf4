package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/access"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/kube"
)

type requestOptions struct {
	cluster, reason string
	term            term
	wait            bool
	timeout         time.Duration
	output          format
}

func (p *plugin) requestCommand() *cobra.Command {
	o := &requestOptions{timeout: time.Hour}
	command := &cobra.Command{
		Use:   "request [POLICY]",
		Short: "Ask for access under an AccessPolicy, or list the policies that you may use",
		Long: `Ask for a policy's roles in one cluster, print the command for an approver, and wait until the roles are
bound. The time counts from the last approval. It exits with 3 if the request ends first.`,
		Example: `  kubectl fleetauth request
  kubectl fleetauth request prod-admin --cluster=prod --for=1h --reason="INC-4711"`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 1 {
				return p.ask(command, args[0], o)
			} else if o.cluster != "" || o.reason != "" || o.term != 0 {
				return usagef("name the policy to ask under")
			}
			return p.listPolicies(command.Context(), o.output)
		},
	}
	o.output.addTo(command)
	flags := command.Flags()
	flags.StringVar(&o.cluster, "cluster", "", "The Cluster to enter; may be left out if the policy covers only one")
	flags.Var(&o.term, "for", "How long, such as 30m; without it 1h, or the policy's longest if that is less")
	flags.StringVar(&o.reason, "reason", "", "Why; shown to the approvers, and kept")
	flags.BoolVar(&o.wait, "wait", true, "Wait until the request is approved and bound, or has ended")
	flags.Var((*timeout)(&o.timeout), "timeout", "How long to wait; the request stays after that")
	return command
}

func (p *plugin) desk(ctx context.Context) (*access.Desk, error) {
	hub, err := p.hub()
	if err != nil {
		return nil, err
	}
	return access.OpenDesk(ctx, hub)
}

func (p *plugin) listPolicies(ctx context.Context, output format) error {
	desk, err := p.desk(ctx)
	if err != nil {
		return err
	}
	policies := desk.Policies()
	if output != "" {
		return output.print(p.Out, v1alpha1.AccessPolicyList{TypeMeta: v1alpha1.TypeOf("AccessPolicyList"), Items: policies})
	}
	rows := [][]string{{"POLICY", "CLUSTERS", "ROLES", "LONGEST", "APPROVALS"}}
	for _, policy := range policies {
		spec := &policy.Spec
		rows = append(rows, []string{policy.Name, grant.Abridge(policy.Status.Clusters, ","), grant.DescribeRoles(spec.Roles), string(spec.MaxDuration), strconv.Itoa(*spec.Approvals)})
	}
	return printRows(p.Out, rows, "No AccessPolicy names you as a requester.")
}

func (p *plugin) ask(command *cobra.Command, policy string, o *requestOptions) error {
	reason, why := parseReason(o.reason)
	duration, howLong := o.term.duration(command)
	if err := cmp.Or(checkName(policy), why, checkFilled(command), howLong); err != nil {
		return err
	}
	ctx := command.Context()
	desk, err := p.desk(ctx)
	if err != nil {
		return err
	}
	request, under, err := desk.Ask(ctx, v1alpha1.AccessRequestSpec{Policy: policy, Cluster: o.cluster, Duration: duration, Reason: reason})
	if err != nil {
		return err
	}
	name := request.Name
	if request.TypeMeta = v1alpha1.TypeOf("AccessRequest"); *under.Spec.Approvals > 0 {
		// The command is for another person, whose kubeconfig is their own.
		p.progress(fmt.Sprintf("Ask an approver (%s) to run:\n  kubectl fleetauth approve %s", visible(grant.DescribeSubjects(under.Spec.Approvers)), name))
	}
	if o.wait {
		request, err = desk.Await(ctx, name, kube.Waiter{Timeout: o.timeout, Progress: p.progress}, access.Settled())
		if errors.Is(err, kube.ErrTimeout) {
			return fmt.Errorf("the AccessRequest %s stays, but the wait is over after %s; follow it with `kubectl fleetauth requests`", name, o.timeout)
		} else if err != nil {
			return err
		}
	}
	if err := p.printRequest(request, o.output); err != nil || !request.Status.Phase.Final() {
		return err
	}
	return exitError{errors.New("the request has ended, and gives no access"), ExitNo}
}

func (p *plugin) printRequest(request *v1alpha1.AccessRequest, output format) error {
	status := &request.Status
	switch {
	case output != "":
		return output.print(p.Out, request)
	case status.Phase == "":
		fmt.Fprintf(p.Out, "AccessRequest %s is made.\n", request.Name)
	case status.Phase == v1alpha1.PhaseActive:
		fmt.Fprintf(p.Out, "AccessRequest %s is Active on %s until %s: %s.\n", request.Name, request.Spec.Cluster, access.Expiry(status.ExpiresAt), visible(status.Message))
	default:
		fmt.Fprintf(p.Out, "AccessRequest %s is %s: %s.\n", request.Name, status.Phase, visible(status.Message))
	}
	return nil
}

func (p *plugin) requestsCommand() *cobra.Command {
	var output format
	command := &cobra.Command{
		Use:               "requests",
		Short:             "List your requests, and the open ones that you may answer",
		Example:           "  kubectl fleetauth requests",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(command *cobra.Command, _ []string) error { return p.requests(command.Context(), output) },
	}
	output.addTo(command)
	return command
}

func (p *plugin) requests(ctx context.Context, output format) error {
	desk, err := p.desk(ctx)
	if err != nil {
		return err
	}
	requests, err := desk.Requests(ctx)
	if err != nil {
		return err
	}
	if output != "" {
		return output.print(p.Out, v1alpha1.AccessRequestList{TypeMeta: v1alpha1.TypeOf("AccessRequestList"), Items: requests})
	}
	rows := [][]string{{"NAME", "REQUESTER", "CLUSTER", "FOR", "PHASE", "ENDS", "REASON", "STATE"}}
	for _, request := range requests {
		spec, status, ends := &request.Spec, &request.Status, "-"
		if end := cmp.Or(status.EndedAt, status.ExpiresAt); end != nil {
			ends = access.Expiry(end)
		}
		if status.Phase == v1alpha1.PhasePending && spec.Requester != desk.Caller.User && !desk.Approved(&request) {
			status.Message = "waits for you; " + status.Message
		}
		rows = append(rows, []string{request.Name, spec.Requester, spec.Cluster, string(spec.Duration), cmp.Or(string(status.Phase), "-"), ends, string(spec.Reason), status.Message})
	}
	return printRows(p.Out, rows, "You have no request, and none waits for you.")
}
