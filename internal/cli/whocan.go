package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fleetauth/fleetauth/internal/access"
)

func (p *plugin) whoCanCommand() *cobra.Command {
	var output format
	command := &cobra.Command{
		Use:   "who-can CLUSTER",
		Short: "List who may enter a member, and which grant says so",
		Long: `List each subject that may enter a member through the gateway, with its verbs, the binding that says
so, and when that expires; then the subjects that are ignored because they are reserved.`,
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
	rows := [][]string{{"KIND", "NAME", "VERBS", "BINDING", "EXPIRES"}}
	for _, entry := range list.Allowed {
		rows = append(rows, []string{entry.Kind, entry.Name, listed(entry.Verbs), entry.Binding, expiry(entry.ExpiresAt)})
	}
	if len(list.Allowed) == 0 {
		rows = [][]string{{fmt.Sprintf("Nobody may enter %s. See `kubectl fleetauth grant --help`.", list.Cluster)}}
	}
	if err := printTable(p.Out, rows); err != nil || len(list.Ignored) == 0 {
		return err
	}
	fmt.Fprintln(p.Out, "\nIgnored:")
	rows = [][]string{{"KIND", "NAME", "BINDING", "REASON"}}
	for _, entry := range list.Ignored {
		rows = append(rows, []string{entry.Kind, entry.Name, entry.Binding, entry.Reason})
	}
	return printTable(p.Out, rows)
}
