package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/fleetauth/fleetauth/internal/kubeconfig"
)

type kubeconfigOptions struct {
	merge  bool
	prefix string
	output format
}

func (p *plugin) kubeconfigCommand() *cobra.Command {
	o := &kubeconfigOptions{}
	command := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Make a kubeconfig context for each cluster that you may enter",
		Long: `Print a kubeconfig with a context, named as the cluster, for each cluster that you may enter. It uses
your hub login, and so holds whatever credentials your own kubeconfig holds for the hub.

--merge adds the contexts to your kubeconfig instead. It changes no entry that is there.`,
		Example: `  kubectl fleetauth kubeconfig --merge
  kubectl --context=prod get pods

  # A file of its own
  (umask 077; kubectl fleetauth kubeconfig > fleet.kubeconfig)`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(command *cobra.Command, _ []string) error { return p.kubeconfig(command.Context(), o) },
	}
	o.output.addTo(command)
	command.Flags().BoolVar(&o.merge, "merge", false, "Add the contexts to the kubeconfig file that has the hub's context")
	command.Flags().StringVar(&o.prefix, "prefix", "", "Put this before the name of each context")
	return command
}

func (p *plugin) kubeconfig(ctx context.Context, o *kubeconfigOptions) error {
	if o.merge && (o.output != "" || p.loginInFlags()) {
		return usagef("--merge reuses the login in your kubeconfig, and takes no --output, --as, --token or --client-certificate; leave one of them out")
	}
	hub, err := p.hub()
	if err != nil {
		return err
	}
	own, err := p.hubFlags.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return err
	}
	current := cmp.Or(own.Contexts[cmp.Or(*p.hubFlags.Context, own.CurrentContext)], &clientcmdapi.Context{})
	fleet, err := kubeconfig.Contexts(ctx, hub, own.Clusters[current.Cluster], cmp.Or(current.AuthInfo, "hub"), o.prefix)
	if err != nil {
		return err
	}
	if len(fleet.Contexts) == 0 {
		return exitError{errors.New("you may enter no cluster; `kubectl fleetauth explain CLUSTER` says what to ask for"), ExitNo}
	}
	if o.merge {
		return p.merge(fleet, &own, current)
	}
	text, err := clientcmd.Write(*fleet)
	if err == nil && o.output == "json" {
		text, err = yaml.YAMLToJSON(text)
	}
	if err == nil {
		_, err = p.Out.Write(text)
	}
	return err
}

func (p *plugin) loginInFlags() bool {
	return cmp.Or(*p.hubFlags.Impersonate, *p.hubFlags.BearerToken, *p.hubFlags.CertFile, *p.hubFlags.KeyFile) != ""
}

// merge adds what it can, and then fails if one of the user's own entries has a name that it needs.
func (p *plugin) merge(fleet, own *clientcmdapi.Config, current *clientcmdapi.Context) error {
	if current.LocationOfOrigin == "" || own.AuthInfos[current.AuthInfo] == nil {
		return errors.New("--merge needs a kubeconfig context with a login for the hub; choose one with --context")
	}
	results, err := kubeconfig.Merge(current.LocationOfOrigin, fleet, own)
	if err != nil {
		return fmt.Errorf("%s is unchanged: %w", current.LocationOfOrigin, err)
	}
	var rows [][]string
	byResult := map[kubeconfig.Result][]string{}
	for _, name := range slices.Sorted(maps.Keys(results)) {
		rows, byResult[results[name]] = append(rows, []string{name, string(results[name])}), append(byResult[results[name]], name)
	}
	p.progress(fmt.Sprintf("Contexts added to %s: %d", current.LocationOfOrigin, len(byResult[kubeconfig.Added])))
	clashes := byResult[kubeconfig.NameInUse]
	if err := printTable(p.Out, append([][]string{{"CONTEXT", "RESULT"}}, rows...)); err != nil || len(clashes) == 0 {
		return err
	}
	return fmt.Errorf("your kubeconfig has other uses for the names %q; run again with --prefix=fleet- to add these under other names", clashes)
}
