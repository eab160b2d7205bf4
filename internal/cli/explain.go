package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetauth/fleetauth/internal/access"
)

func (p *plugin) explainCommand() *cobra.Command {
	var output format
	var namespace string
	command := &cobra.Command{
		Use:   "explain CLUSTER",
		Short: "Show who you are in a member, why, and what you may do there",
		Long: `Show which grants let you into a member, the identity that it sees, which of your groups are dropped,
and what that identity may do there. It exits with 3 if you may not enter.`,
		Example: `  kubectl fleetauth explain prod

  # For someone else. The hub does not know a user's groups, so name them
  kubectl fleetauth explain prod --as=ada --as-group=dev --namespace=team-a`,
		Args:              oneName,
		ValidArgsFunction: p.completeClusterArgument,
		RunE: func(command *cobra.Command, args []string) error {
			return p.explain(command.Context(), &access.Explanation{Cluster: args[0], Namespace: namespace}, output)
		},
	}
	output.addTo(command)
	command.Flags().StringVarP(&namespace, "namespace", "n", metav1.NamespaceDefault, "Namespace of the member for which to list the rights")
	return command
}

func (p *plugin) explain(ctx context.Context, e *access.Explanation, output format) error {
	hub, err := p.hub()
	if err != nil {
		return err
	}
	p.warnOfGroups()
	if err := e.Fill(ctx, hub); err != nil {
		return err
	}
	if output != "" {
		err = output.print(p.Out, e)
	} else {
		err = p.printExplanation(e)
	}
	if err != nil || e.Allowed {
		return err
	}
	if e.Lock != nil {
		return exitError{fmt.Errorf("a grant matches, but the Lock %s shuts %s out: %s", e.Lock.Name, visible(e.User), e.Lock.Reason), ExitNo}
	}
	if e.Refusal != "" {
		return exitError{fmt.Errorf("a grant matches, but a request is refused: %s\nIf that lasts, the Cluster may be suspended or the operator may have no leader. "+
			forAnAdmin+" `kubectl fleetauth doctor`", visible(e.Refusal)), ExitNo}
	}
	return exitError{fmt.Errorf("there is no Cluster %s, or no grant on it names %s or one of their groups. "+forAnAdmin+":\n  %s",
		e.Cluster, visible(e.User), access.GrantCommand(e.User, e.Cluster)), ExitNo}
}

func (p *plugin) printExplanation(e *access.Explanation) error {
	rows := [][]string{{"On the hub:", e.User}, {"Groups:", listed(e.Groups)}, {"May enter " + e.Cluster + ":", "no"}}
	if e.Allowed && e.Available {
		rows[2][1] = "yes"
	} else if e.Allowed {
		rows[2][1] = "yes, but the cluster is not available now"
	}
	if e.Lock != nil {
		rows = append(rows, []string{"Locked out by:", e.Lock.Name}, []string{"Reason:", e.Lock.Reason}, []string{"Lock expires:", access.Expiry(e.Lock.ExpiresAt)})
	}
	for _, entry := range e.Access {
		if e.SeenAs != "" && access.MayAsk(entry) {
			entry.User = fmt.Sprintf("%s, until the member takes the write that allows %s", e.SeenAs, entry.User)
		}
		groups := listed(entry.Groups)
		if entry.MoreGroups {
			groups += ", and those of your roles in a request's namespace"
		}
		rows = append(rows, []string{""},
			[]string{"For the verbs:", listed(entry.Verbs)},
			[]string{"Granted by:", listed(entry.Bindings)},
			[]string{"First expiry:", access.Expiry(entry.ExpiresAt)},
			[]string{"The member sees:", entry.User},
			[]string{"With groups:", groups},
			[]string{"Dropped groups:", listed(entry.DroppedGroups)})
	}
	if err := printTable(p.Out, rows); err != nil || !e.Allowed {
		return err
	}
	if e.Rules == nil {
		fmt.Fprintf(p.Out, "\nThe rights in the member are not known: %s\n", visible(e.RulesUnknown))
		return nil
	}
	fmt.Fprintf(p.Out, "\nWhat you can do in namespace %s:\n", visible(e.Namespace))
	if e.Rules.Incomplete {
		p.progress(fmt.Sprintf("The member says that this list is incomplete: %s", visible(e.Rules.EvaluationError)))
	}
	return printTable(p.Out, ruleRows(e.Rules))
}

// ruleRows gives each resource one row, however many rules mention it.
func ruleRows(rules *authorizationv1.SubjectRulesReviewStatus) [][]string {
	type target struct{ resource, names string }
	verbs := map[target][]string{}
	for _, rule := range rules.ResourceRules {
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				key := target{access.ResourceName(group, resource), strings.Join(rule.ResourceNames, ",")}
				verbs[key] = append(verbs[key], rule.Verbs...)
			}
		}
	}
	for _, rule := range rules.NonResourceRules {
		for _, url := range rule.NonResourceURLs {
			verbs[target{resource: url}] = append(verbs[target{resource: url}], rule.Verbs...)
		}
	}
	var rows [][]string
	for key, allowed := range verbs {
		if key.names == "" {
			key.names = rbacv1.ResourceAll
		}
		slices.Sort(allowed)
		rows = append(rows, []string{key.resource, key.names, listed(slices.Compact(allowed))})
	}
	slices.SortFunc(rows, slices.Compare)
	return slices.Insert(rows, 0, []string{"RESOURCE", "NAMES", "VERBS"})
}
