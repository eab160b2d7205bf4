// Package kubeconfig makes a context for each member that a caller may enter, and adds them to a file.
package kubeconfig

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/internal/kube"
)

// entryPrefix keeps the clusters that the plugin adds apart from the user's own.
const entryPrefix = "fleetauth/"

// Contexts returns a kubeconfig for the caller. Each cluster starts from the hub's entry, whose proxy and extensions the login may need.
func Contexts(ctx context.Context, hub *kube.Server, entry *clientcmdapi.Cluster, user, prefix string) (*clientcmdapi.Config, error) {
	clusters, err := hub.Accessible(ctx, "")
	if err != nil {
		return nil, err
	}
	clusters = slices.DeleteFunc(clusters, func(cluster proxyv1.AccessibleCluster) bool { return cluster.Lock != nil })
	fleet := clientcmdapi.NewConfig()
	fleet.AuthInfos[user] = loginOf(hub.Config)
	for _, cluster := range clusters {
		name, member := prefix+cluster.Name, cmp.Or(entry, clientcmdapi.NewCluster()).DeepCopy()
		member.Server, member.InsecureSkipTLSVerify = hub.MemberURL(cluster.Name), hub.Config.Insecure
		member.CertificateAuthority, member.CertificateAuthorityData = hub.Config.CAFile, hub.Config.CAData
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
