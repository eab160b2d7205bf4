package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
)

// Explanation is the answer of explain.
type Explanation struct {
	Cluster string `json:"cluster"`
	// User and Groups are the caller as the hub knows them.
	User      string           `json:"user"`
	Groups    []string         `json:"groups"`
	Allowed   bool             `json:"allowed"`
	Available bool             `json:"available"`
	Access    []proxyv1.Access `json:"access,omitempty"`
	// SeenAs is the user that the member really saw, if that is not the one in Access.
	SeenAs string `json:"seenAs,omitempty"`
	// Refusal is the answer of the hub or the gateway to someone whom a grant names in vain.
	Refusal string `json:"refusal,omitempty"`
	// Rules are what the member allows in Namespace to the identity that it sees for create.
	Namespace string                                    `json:"namespace"`
	Rules     *authorizationv1.SubjectRulesReviewStatus `json:"rules,omitempty"`
	// RulesUnknown says why the member could not be asked.
	RulesUnknown string `json:"rulesUnknown,omitempty"`
}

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
			return p.explain(command.Context(), &Explanation{Cluster: args[0], Namespace: namespace}, output)
		},
	}
	output.addTo(command)
	command.Flags().StringVarP(&namespace, "namespace", "n", metav1.NamespaceDefault, "Namespace of the member for which to list the rights")
	return command
}

func (p *plugin) explain(ctx context.Context, e *Explanation, output format) error {
	hub, err := p.hub()
	if err != nil {
		return err
	}
	if err := e.gather(ctx, hub); err != nil {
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
	if e.Refusal != "" {
		return exitError{fmt.Errorf("a grant matches, but a request is refused: %s\nIf that lasts, the Cluster may be suspended or the operator may have no leader; "+
			"an admin of the hub can run `kubectl fleetauth doctor`", visible(e.Refusal)), ExitNo}
	}
	return exitError{fmt.Errorf("there is no Cluster %s, or no grant on it names %s or one of their groups. An admin of the hub can run:\n  %s",
		e.Cluster, visible(e.User), grantCommandFor(e.User, e.Cluster)), ExitNo}
}

func (e *Explanation) gather(ctx context.Context, hub *server) error {
	caller, err := hub.whoAmI(ctx)
	if err != nil {
		return onHub("asking the hub who you are", err)
	}
	e.User, e.Groups = caller.User, caller.Groups
	clusters, err := hub.accessible(ctx, e.Cluster)
	if err != nil || len(clusters) == 0 {
		return err
	}
	e.Allowed, e.Available, e.Access = true, clusters[0].Available, clusters[0].Access
	member, err := hub.through(e.Cluster)
	if err != nil {
		return err
	}
	if e.knock(ctx, member); !e.Allowed {
		return nil
	}
	if !slices.ContainsFunc(e.Access, mayAsk) {
		e.RulesUnknown = "asking the member is a POST, and no grant gives create on " + proxyv1.ProxyResource
		return nil
	}
	if seen, err := member.whoAmI(ctx); err == nil && seen.User != e.Access[slices.IndexFunc(e.Access, mayAsk)].User {
		e.SeenAs = seen.User
	}
	review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: e.Namespace}}
	if review, err = member.clientset.AuthorizationV1().SelfSubjectRulesReviews().Create(ctx, review, metav1.CreateOptions{}); err != nil {
		e.RulesUnknown = err.Error()
	} else {
		e.Rules = &review.Status
	}
	return nil
}

// knock makes a real request, since the gateway lists a grant before the hub's authorizer and the
// member have learnt of it. No method changes anything at /version.
func (e *Explanation) knock(ctx context.Context, member *server) {
	var verbs []string
	for _, access := range e.Access {
		verbs = append(verbs, access.Verbs...)
	}
	method := http.MethodGet
	if len(verbs) > 0 && !slices.Contains(verbs, "get") {
		method = map[string]string{"create": http.MethodPost, "update": http.MethodPut, "patch": http.MethodPatch, "delete": http.MethodDelete}[verbs[0]]
	}
	err := member.clientset.RESTClient().Verb(method).AbsPath("/version").MaxRetries(0).Do(ctx).Error()
	var status *apierrors.StatusError
	switch {
	case err == nil || apierrors.IsMethodNotSupported(err):
	case !apierrors.IsForbidden(err):
		e.Available = false
	// The member's own 403 names no such group, and means that the caller is in.
	case errors.As(err, &status) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Group == proxyv1.Group:
		e.Allowed, e.Refusal = false, err.Error()
	}
}

func mayAsk(access proxyv1.Access) bool { return slices.Contains(access.Verbs, "create") }

func (p *plugin) printExplanation(e *Explanation) error {
	rows := [][]string{{"On the hub:", e.User}, {"Groups:", listed(e.Groups)}, {"May enter " + e.Cluster + ":", "no"}}
	if e.Allowed && e.Available {
		rows[2][1] = "yes"
	} else if e.Allowed {
		rows[2][1] = "yes, but the cluster is not available now"
	}
	for _, access := range e.Access {
		if e.SeenAs != "" && mayAsk(access) {
			access.User = fmt.Sprintf("%s, until the member takes the write that allows %s", e.SeenAs, access.User)
		}
		groups := listed(access.Groups)
		if access.MoreGroups {
			groups += ", and those of your roles in a request's namespace"
		}
		rows = append(rows, []string{""},
			[]string{"For the verbs:", listed(access.Verbs)},
			[]string{"Granted by:", listed(access.Bindings)},
			[]string{"First expiry:", expiry(access.ExpiresAt)},
			[]string{"The member sees:", access.User},
			[]string{"With groups:", groups},
			[]string{"Dropped groups:", listed(access.DroppedGroups)})
	}
	if err := printTable(p.Out, rows); err != nil || !e.Allowed {
		return err
	}
	if e.Rules == nil {
		fmt.Fprintf(p.Out, "\nThe rights in the member are not known: %s\n", visible(e.RulesUnknown))
		return nil
	}
	asked := e.Access[slices.IndexFunc(e.Access, mayAsk)]
	fmt.Fprintf(p.Out, "\nIn namespace %s, the identity for %s may:\n", visible(e.Namespace), listed(asked.Verbs))
	if e.Rules.Incomplete {
		p.progress("The member says that this list is incomplete: %s", visible(e.Rules.EvaluationError))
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
				key := target{resourceName(group, resource), strings.Join(rule.ResourceNames, ",")}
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

// resourceName spells a resource as `kubectl auth can-i` takes it.
func resourceName(group, resource string) string {
	resource, subresource, _ := strings.Cut(resource, "/")
	return strings.TrimSuffix(strings.TrimSuffix(resource+"."+group, ".")+"/"+subresource, "/")
}
