package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
)

// memberFlags say how the person who runs the plugin reaches a member.
type memberFlags struct {
	kubeconfig, context, caFile, serverName string
}

func (f *memberFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.kubeconfig, "cluster-kubeconfig", "", "Kubeconfig of an admin of the member")
	flags.StringVar(&f.context, "cluster-context", "", "Context of the member; alone, it names one in the hub's kubeconfig")
	flags.StringVar(&f.caFile, "ca-file", "", "PEM file with the member's CA, for a kubeconfig that skips TLS verification")
	flags.StringVar(&f.serverName, "tls-server-name", "", "Name to verify in the member's certificate, if not its host")
}

func (f *memberFlags) given() bool { return f.kubeconfig != "" || f.context != "" }

// openMember sends no request. What it returns always verifies the member, which hands out tokens.
func (p *plugin) openMember(f *memberFlags) (*server, error) {
	if !f.given() {
		return nil, usagef("give --cluster-kubeconfig=FILE, the kubeconfig of an admin of the member")
	}
	config, err := p.loadMemberConfig(f)
	if err != nil {
		return nil, fmt.Errorf("reading the member's kubeconfig: %w; check --cluster-kubeconfig and --cluster-context", err)
	}
	if strings.Contains(config.Host, proxyv1.Root+"/") {
		return nil, fmt.Errorf("%s leads through the gateway, which this command can close; give a --cluster-kubeconfig that reaches the member directly", config.Host)
	}
	if !rest.IsConfigTransportTLS(*config) {
		return nil, fmt.Errorf("the member at %s is reached without TLS, which fleetauth never does; give a --cluster-kubeconfig with an https server", config.Host)
	}
	if config.Insecure {
		if f.caFile == "" {
			return nil, fmt.Errorf("the kubeconfig skips TLS verification of %s, which fleetauth never does; give the member's CA with --ca-file=FILE", config.Host)
		}
		if config.CAData, err = readAuthority(f.caFile); err != nil {
			return nil, err
		}
		config.Insecure, config.CAFile = false, ""
		if f.serverName != "" {
			config.ServerName = f.serverName
		}
	}
	return newServer(config)
}

// loadMemberConfig has none of kubectl's fallbacks, which could lead to some other cluster.
func (p *plugin) loadMemberConfig(f *memberFlags) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	if rules.ExplicitPath = f.kubeconfig; f.kubeconfig == "" {
		rules.ExplicitPath = *p.hubFlags.KubeConfig
	}
	file, err := rules.Load()
	if err != nil {
		return nil, err
	}
	if f.context == "" && file.CurrentContext == "" {
		return nil, fmt.Errorf("%s has no current-context", f.kubeconfig)
	}
	overrides := &clientcmd.ConfigOverrides{CurrentContext: f.context, Timeout: *p.hubFlags.Timeout}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, f.context, overrides, rules).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("the context %q names no cluster that the file has", cmp.Or(f.context, file.CurrentContext))
	}
	return config, err
}

// reach makes the first request to a member, and returns its identity.
func reach(ctx context.Context, member *server) (string, error) {
	identity, err := member.identity(ctx)
	if untrusted := (*tls.CertificateVerificationError)(nil); errors.As(err, &untrusted) {
		return "", fmt.Errorf("reaching the member: %w; correct the CA and the server name in the kubeconfig, or if that skips verification, --ca-file and --tls-server-name", err)
	}
	return identity, inMember("reaching the member", err)
}

func errWrongMember(member *server, name string) error {
	return fmt.Errorf("the kubeconfig leads to %s, which is not the member %q; give that member's --cluster-kubeconfig", member.config.Host, name)
}

func readAuthority(path string) ([]byte, error) {
	raw, err := os.ReadFile(path) //nolint:gosec // The user names the file.
	if err != nil {
		return nil, fmt.Errorf("reading the CA: %w; check --ca-file", err)
	}
	return certificatesIn(raw, path)
}

// certificatesIn returns only the certificates, so that a key in the same file never reaches the hub.
func certificatesIn(raw []byte, source string) ([]byte, error) {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	certificates, err := certutil.ParseCertsPEM(text)
	if err != nil {
		return nil, fmt.Errorf("%s holds no usable CA (%w); give --ca-file a PEM file, with a line -----BEGIN CERTIFICATE-----", source, err)
	}
	return certutil.EncodeCertificates(certificates...)
}
