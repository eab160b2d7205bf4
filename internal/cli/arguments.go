package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// oneName accepts a single argument that can name a Cluster or a FleetBinding.
func oneName(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("give one name")
	} else if len(args) > 1 {
		return fmt.Errorf("give one name, not %d arguments", len(args))
	}
	return checkName(args[0])
}

func checkName(name string) error {
	if len(name) > validation.LabelValueMaxLength || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return usagef("%q cannot be a name: write at most 63 lower-case letters, digits, '-' and '.', with a letter or digit at each end", name)
	}
	return nil
}

// timeout is the value of --timeout.
type timeout time.Duration

func (t *timeout) String() string { return time.Duration(*t).String() }
func (t *timeout) Type() string   { return "duration" }

func (t *timeout) Set(value string) error {
	parsed, err := time.ParseDuration(value)
	if err != nil || parsed <= 0 {
		return errors.New("write a time above zero, such as 30s or 5m")
	}
	*t = timeout(parsed)
	return nil
}

func addTimeout(command *cobra.Command, value *time.Duration) {
	*value = 2 * time.Minute
	command.Flags().Var((*timeout)(value), "timeout", "How long to wait for the operator")
}

// dryRun is the value of --dry-run, in kubectl's spellings. It is empty for a real run.
type dryRun string

const (
	dryRunClient dryRun = "client"
	dryRunServer dryRun = "server"
)

func (d *dryRun) String() string { return string(*d) }
func (d *dryRun) Type() string   { return "string" }

func (d *dryRun) Set(value string) error {
	mode, known := map[string]dryRun{"client": dryRunClient, "true": dryRunClient, "server": dryRunServer, "none": "", "false": ""}[value]
	if !known {
		return errors.New("write client, server or none")
	}
	*d = mode
	return nil
}

func (d *dryRun) addTo(command *cobra.Command, usage string) {
	command.Flags().VarPF(d, "dry-run", "", usage).NoOptDefVal = string(dryRunClient)
}

// completeCluster offers the Clusters, or to someone who may not list them, those that they may enter.
func (p *plugin) completeCluster(command *cobra.Command, _ []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), 5*time.Second)
	defer cancel()
	hub, err := p.hub()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	offer := func(name string) {
		if strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	var clusters v1alpha1.ClusterList
	if hub.List(ctx, &clusters) != nil {
		accessible, _ := hub.Accessible(ctx, "")
		for _, cluster := range accessible {
			offer(cluster.Name)
		}
	}
	for _, cluster := range clusters.Items {
		offer(cluster.Name)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (p *plugin) completeClusterArgument(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return p.completeCluster(command, args, prefix)
}
