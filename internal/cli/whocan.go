package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetauth/fleetauth/internal/access"
	"github.com/fleetauth/fleetauth/internal/grant"
)

type whoCanOptions struct {
	clusterFlags
	namespace string
	output    format
}

func (p *plugin) whoCanCommand() *cobra.Command {
	o := &whoCanOptions{}
	command := &cobra.Command{
		Use:   "who-can (CLUSTER | VERB RESOURCE)",
		Short: "List who may enter a member, or who can do one thing in members",
		Long: `With a cluster, list each subject that may enter it through the gateway, with its roles, the grant that
says so, and when that expires; then the subjects that are ignored or locked out.

With a verb and a resource, read each member's RBAC, and list who can do that through fleetauth. A resource
may end in /SUBRESOURCE or /NAME. A member that cannot be asked is listed as unknown, and the exit code is then 1.`,
		Example: `  kubectl fleetauth who-can prod
  kubectl fleetauth who-can get secrets --cluster=prod
  kubectl fleetauth who-can create pods/exec --all-clusters --namespace=team-a`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: p.completeClusterArgument,
		RunE: func(command *cobra.Command, args []string) error {
			if err := checkFilled(command); err != nil {
				return err
			}
			if len(args) == 2 {
				return p.whoCanDo(command.Context(), &access.Question{Verb: strings.ToLower(args[0]), Resource: args[1], Namespace: o.namespace}, o)
			} else if o.ways() > 0 || o.namespace != "" {
				return usagef("these flags go with a verb and a resource, as in: who-can get secrets --cluster=prod")
			}
			return p.whoCanEnter(command.Context(), args[0], o.output)
		},
	}
	o.output.addTo(command)
	p.addReviewFlags(command, &o.clusterFlags)
	command.Flags().StringVarP(&o.namespace, "namespace", "n", "", "Only in this namespace; without it, in any")
	return command
}

func (p *plugin) whoCanEnter(ctx context.Context, name string, output format) error {
	if err := checkName(name); err != nil {
		return err
	}
	hub, err := p.hub()
	if err != nil {
		return err
	}
	cluster, err := hub.Cluster(ctx, name)
	if err != nil {
		return err
	}
	list, err := access.WhoCan(ctx, hub, cluster)
	if err != nil {
		return err
	}
	if !cluster.DeletionTimestamp.IsZero() {
		p.progress(fmt.Sprintf("Cluster %s is being deleted, so the gateway lets nobody in", name))
	}
	if output != "" {
		return output.print(p.Out, list)
	}
	return p.printEntrants(list)
}

func (p *plugin) printEntrants(list *access.Entrants) error {
	allowed := [][]string{{"KIND", "NAME", "VERBS", "BINDING", "EXPIRES", "ROLE", "NAMESPACES"}}
	for _, entry := range list.Allowed {
		for _, role := range roleCells(entry.Grant) {
			allowed = append(allowed, []string{entry.Kind, entry.Name, listed(entry.Verbs), entry.Binding, access.Expiry(entry.ExpiresAt), role[0], role[1]})
		}
	}
	ignored := [][]string{{"KIND", "NAME", "BINDING", "REASON"}}
	for _, entry := range list.Ignored {
		ignored = append(ignored, []string{entry.Kind, entry.Name, entry.Binding, entry.Reason})
	}
	return errors.Join(
		printRows(p.Out, allowed, fmt.Sprintf("Nobody may enter %s. See `kubectl fleetauth grant --help`.", list.Cluster)),
		printSection(p.Out, "Ignored:", ignored),
		p.printLocked([]access.ClusterReview{{Cluster: list.Cluster, Locked: list.Locked}}))
}

func (p *plugin) printLocked(parts []access.ClusterReview) error {
	rows := [][]string{{"CLUSTER", "KIND", "NAME", "LOCK", "EXPIRES", "REASON"}}
	for _, part := range parts {
		for _, locked := range part.Locked {
			rows = append(rows, []string{part.Cluster, locked.Kind, locked.Name, locked.Lock.Name, access.Expiry(locked.Lock.ExpiresAt), locked.Lock.Reason})
		}
	}
	return printSection(p.Out, "Locked out, whatever their groups have:", rows)
}

func (p *plugin) whoCanDo(ctx context.Context, question *access.Question, o *whoCanOptions) error {
	if question.Verb == "" || question.Resource == "" {
		return usagef("the verb or the resource is empty")
	}
	review, err := p.review(ctx, &o.clusterFlags, question)
	if err != nil {
		return err
	}
	if o.output != "" {
		return cmp.Or(o.output.print(p.Out, review), incomplete(review))
	}
	rows, unknown := [][]string{{"CLUSTER", "KIND", "NAME", "NAMESPACE", "ROLE", "GRANTED BY", "EXPIRES", "NOTE"}}, [][]string{{"CLUSTER", "REASON"}}
	for _, part := range review.Clusters {
		if part.Unknown != "" {
			unknown = append(unknown, []string{part.Cluster, part.Unknown})
		}
		for _, r := range part.Rights {
			rows = append(rows, []string{part.Cluster, r.Kind, r.Name, cmp.Or(r.Namespace, "*"), r.Role, cmp.Or(grantName(r.Grant, r.Request), r.Binding), access.Expiry(r.ExpiresAt), noteOn(r)})
		}
	}
	none := "Nobody can do that through fleetauth."
	if len(unknown) > 1 {
		none = "Nobody was found, but not every member could be asked."
	}
	return cmp.Or(printRows(p.Out, rows, none), p.printLocked(review.Clusters), printSection(p.Out, "Unknown:", unknown), incomplete(review))
}

func noteOn(right access.Right) string {
	var notes []string
	if note := map[grant.Origin]string{grant.FromMember: "the member's own identity", grant.FromForeign: "bound by someone in the member"}[right.Origin]; note != "" {
		notes = append(notes, note)
	}
	if right.MembersOwn && right.Origin == grant.FromHub {
		notes = append(notes, "through the member's own "+right.Binding)
	}
	if len(right.ResourceNames) > 0 {
		notes = append(notes, "only "+listed(right.ResourceNames))
	}
	if right.Lock != "" {
		notes = append(notes, "locked out by "+right.Lock)
	}
	return strings.Join(notes, "; ")
}
