package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"
)

// entryPrefix keeps the clusters that the plugin adds apart from the user's own.
const entryPrefix = "fleetauth/"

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
	fleet, err := fleetConfig(ctx, hub, own.Clusters[current.Cluster], cmp.Or(current.AuthInfo, "hub"), o.prefix)
	if err != nil {
		return err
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

// fleetConfig starts each cluster from the hub's entry, whose proxy and extensions the login may need.
func fleetConfig(ctx context.Context, hub *server, entry *clientcmdapi.Cluster, user, prefix string) (*clientcmdapi.Config, error) {
	clusters, err := hub.accessible(ctx, "")
	if err != nil {
		return nil, err
	}
	if len(clusters) == 0 {
		return nil, exitError{errors.New("you may enter no cluster; `kubectl fleetauth explain CLUSTER` says what to ask for"), ExitNo}
	}
	fleet := clientcmdapi.NewConfig()
	fleet.AuthInfos[user] = loginOf(hub.config)
	for _, cluster := range clusters {
		name, member := prefix+cluster.Name, cmp.Or(entry, clientcmdapi.NewCluster()).DeepCopy()
		member.Server, member.InsecureSkipTLSVerify = hub.memberURL(cluster.Name), hub.config.Insecure
		member.CertificateAuthority, member.CertificateAuthorityData = hub.config.CAFile, hub.config.CAData
		fleet.Clusters[entryPrefix+name] = member
		fleet.Contexts[name] = &clientcmdapi.Context{Cluster: entryPrefix + name, AuthInfo: user}
	}
	// Among several, a default could send a command to the wrong one.
	if len(clusters) == 1 {
		fleet.CurrentContext = prefix + clusters[0].Name
	}
	return fleet, nil
}

// loginOf reads the login from the configuration in use, so that flags such as --token count.
func loginOf(config *rest.Config) *clientcmdapi.AuthInfo {
	login := &clientcmdapi.AuthInfo{
		ClientCertificate: config.CertFile, ClientCertificateData: config.CertData, ClientKey: config.KeyFile, ClientKeyData: config.KeyData,
		TokenFile: config.BearerTokenFile, Username: config.Username, Password: config.Password,
		Exec: config.ExecProvider, AuthProvider: config.AuthProvider,
		Impersonate: config.Impersonate.UserName, ImpersonateUID: config.Impersonate.UID,
		ImpersonateGroups: config.Impersonate.Groups, ImpersonateUserExtra: config.Impersonate.Extra,
	}
	if login.TokenFile == "" {
		login.Token = config.BearerToken
	}
	return login
}

// merge adds what it can, and then fails if one of the user's own entries has a name that it needs.
func (p *plugin) merge(fleet, own *clientcmdapi.Config, current *clientcmdapi.Context) error {
	if current.LocationOfOrigin == "" || own.AuthInfos[current.AuthInfo] == nil {
		return errors.New("--merge needs a kubeconfig context with a login for the hub; choose one with --context")
	}
	var rows [][]string
	var clashes []string
	err := editKubeconfig(current.LocationOfOrigin, func(file *clientcmdapi.Config) bool {
		rows, clashes = addContexts(file, fleet, own)
		return countAdded(rows) > 0
	})
	if err != nil {
		return fmt.Errorf("%s is unchanged: %w", current.LocationOfOrigin, err)
	}
	p.progress("Contexts added to %s: %d", current.LocationOfOrigin, countAdded(rows))
	if err := printTable(p.Out, append([][]string{{"CONTEXT", "RESULT"}}, rows...)); err != nil || len(clashes) == 0 {
		return err
	}
	return fmt.Errorf("your kubeconfig has other uses for the names %q; run again with --prefix=fleet- to add these under other names", clashes)
}
