package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
)

// Roster is the answer of who-can.
type Roster struct {
	Cluster string        `json:"cluster"`
	Allowed []RosterEntry `json:"allowed"`
	Ignored []RosterEntry `json:"ignored"`
}

// RosterEntry is what one binding gives one subject.
type RosterEntry struct {
	Kind      string       `json:"kind"`
	Name      string       `json:"name"`
	Verbs     []string     `json:"verbs"`
	Binding   string       `json:"binding"`
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// Reason says why the subject is ignored.
	Reason string `json:"reason,omitempty"`
}

func (p *plugin) whoCanCommand() *cobra.Command {
	var output format
	command := &cobra.Command{
		Use:   "who-can CLUSTER",
		Short: "List who may enter a member, and which grant says so",
		Long: `List each subject that may enter a member through the gateway, with its verbs, the binding that says
so, and when that expires; then the subjects that a grant names in vain, with why.`,
		Example: `  kubectl fleetauth who-can prod
  kubectl fleetauth who-can prod -o json`,
		Args:              oneName,
		ValidArgsFunction: p.completeClusterArgument,
		RunE:              func(command *cobra.Command, args []string) error { return p.whoCan(command.Context(), args[0], output) },
	}
	output.addTo(command)
	return command
}

func (p *plugin) whoCan(ctx context.Context, name string, output format) error {
	hub, err := p.hub()
	if err != nil {
		return err
	}
	cluster, err := hub.cluster(ctx, name)
	if err != nil {
		return err
	}
	table, err := readTable(ctx, hub)
	if err != nil {
		return err
	}
	if !cluster.DeletionTimestamp.IsZero() {
		p.progress("Cluster %s is being deleted, so the gateway lets nobody in", name)
	}
	roster := rosterOf(table.Roster(grant.ClusterOf(cluster), time.Now()))
	if output != "" {
		return output.print(p.Out, roster)
	}
	return p.printRoster(roster)
}

func readTable(ctx context.Context, hub *server) (*grant.Table, error) {
	var (
		api           apiregistrationv1.APIService
		roles         rbacv1.ClusterRoleList
		bindings      rbacv1.ClusterRoleBindingList
		fleetBindings v1alpha1.FleetBindingList
	)
	for _, list := range []client.ObjectList{&roles, &bindings, &fleetBindings} {
		if err := hub.List(ctx, list); err != nil {
			return nil, onHub("reading the grants (`kubectl fleetauth explain` shows your own without them)", err)
		}
	}
	if _, err := hub.find(ctx, "", v1alpha1.APIServiceName, &api); err != nil {
		return nil, onHub("reading the APIService", err)
	}
	table := grant.NewTable(operatorNamespace(&api))
	for _, role := range roles.Items {
		table.SetRole(&role)
	}
	for _, binding := range bindings.Items {
		table.SetBinding(&binding)
	}
	for _, binding := range fleetBindings.Items {
		table.SetFleetBinding(&binding)
	}
	return table, nil
}

func operatorNamespace(api *apiregistrationv1.APIService) string {
	if api.Spec.Service == nil {
		return v1alpha1.DefaultNamespace
	}
	return api.Spec.Service.Namespace
}

func rosterOf(grants grant.Roster) Roster {
	roster := Roster{Cluster: grants.Cluster.Name, Allowed: []RosterEntry{}, Ignored: []RosterEntry{}}
	for _, given := range grants.Entries {
		entry := RosterEntry{Verbs: given.Verbs.Names(), Binding: given.Binding, Reason: given.Ignored}
		entry.Kind, entry.Name = given.Subject.Describe()
		if !given.ExpiresAt.IsZero() {
			entry.ExpiresAt = &metav1.Time{Time: given.ExpiresAt}
		}
		if given.Ignored == "" {
			roster.Allowed = append(roster.Allowed, entry)
		} else {
			roster.Ignored = append(roster.Ignored, entry)
		}
	}
	return roster
}

func (p *plugin) printRoster(roster Roster) error {
	rows := [][]string{{"KIND", "NAME", "VERBS", "BINDING", "EXPIRES"}}
	for _, entry := range roster.Allowed {
		rows = append(rows, []string{entry.Kind, entry.Name, listed(entry.Verbs), entry.Binding, expiry(entry.ExpiresAt)})
	}
	if len(roster.Allowed) == 0 {
		rows = [][]string{{fmt.Sprintf("Nobody may enter %s. See `kubectl fleetauth grant --help`.", roster.Cluster)}}
	}
	if err := printTable(p.Out, rows); err != nil || len(roster.Ignored) == 0 {
		return err
	}
	fmt.Fprintln(p.Out, "\nIgnored:")
	rows = [][]string{{"KIND", "NAME", "BINDING", "REASON"}}
	for _, entry := range roster.Ignored {
		rows = append(rows, []string{entry.Kind, entry.Name, entry.Binding, entry.Reason})
	}
	return printTable(p.Out, rows)
}
