package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/version"
)

const (
	// requestTimeout bounds each request unless --request-timeout does, so that a dead server is an error.
	requestTimeout = 15 * time.Second
	fieldOwner     = "kubectl-fleetauth"
)

// server is the API server of the hub or of a member.
type server struct {
	client.Client
	clientset *kubernetes.Clientset
	config    *rest.Config
}

// newServer sends no request.
func newServer(config *rest.Config) (s *server, err error) {
	s = &server{config: rest.CopyConfig(config)}
	s.config.QPS, s.config.Timeout, s.config.UserAgent = -1, cmp.Or(config.Timeout, requestTimeout), fieldOwner+"/"+version.String()
	scheme := runtime.NewScheme()
	if err := errors.Join(clientscheme.AddToScheme(scheme), apiregistrationv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	if s.clientset, err = kubernetes.NewForConfig(s.config); err != nil {
		return nil, err
	}
	s.Client, err = client.New(s.config, client.Options{Scheme: scheme})
	return s, err
}

func (p *plugin) hub() (*server, error) {
	config, err := p.hubFlags.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the hub's kubeconfig: %w; check --kubeconfig and --context", err)
	}
	// With no context, client-go falls back on localhost:8080, which nobody means.
	raw, _ := p.hubFlags.ToRawKubeConfigLoader().RawConfig()
	if config.Host == clientcmd.ClusterDefaults.Server && cmp.Or(*p.hubFlags.APIServer, *p.hubFlags.Context, raw.CurrentContext) == "" {
		return nil, errors.New("no kubeconfig context names the hub; give --kubeconfig or --context")
	}
	// After `kubectl config use-context` on a member, the hub is still the server in its URL.
	if host, _, proxied := strings.Cut(config.Host, proxyv1.Root+"/clusters/"); proxied {
		config = rest.CopyConfig(config)
		config.Host = host
	}
	return newServer(config)
}

// verifiedHub is hub for a command that sends it a member's tokens.
func (p *plugin) verifiedHub() (*server, error) {
	hub, err := p.hub()
	switch {
	case err != nil:
		return nil, err
	case !rest.IsConfigTransportTLS(*hub.config):
		return nil, fmt.Errorf("the hub at %s is reached without TLS, which would expose the member's tokens; give its https address with --server=URL", hub.config.Host)
	case hub.config.Insecure:
		return nil, fmt.Errorf("TLS verification of the hub at %s is off, which would expose the member's tokens; "+
			"give the hub's CA with --certificate-authority=FILE, and no --insecure-skip-tls-verify", hub.config.Host)
	}
	return hub, nil
}

// identity returns the UID of kube-system, which tells one cluster from another.
func (s *server) identity(ctx context.Context) (string, error) {
	namespace, err := s.clientset.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	return string(namespace.UID), err
}

// endpoint is the server's address in the kubeconfig, where the scheme may be left out.
func (s *server) endpoint() string {
	endpoint, _, err := rest.DefaultServerUrlFor(s.config)
	if err != nil {
		return s.config.Host
	}
	return endpoint.String()
}

// find reads an object, and reports whether it exists.
func (s *server) find(ctx context.Context, namespace, name string, into client.Object) (bool, error) {
	err := s.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, into)
	return err == nil, client.IgnoreNotFound(err)
}

// ensureNamespace leaves a namespace that exists as it is.
func (s *server) ensureNamespace(ctx context.Context, name string) error {
	if found, _ := s.find(ctx, "", name, &corev1.Namespace{}); found {
		return nil
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1alpha1.ManagedBy: v1alpha1.ByJoin}}}
	return client.IgnoreAlreadyExists(s.Create(ctx, namespace))
}

// cluster reads a Cluster that must exist.
func (s *server) cluster(ctx context.Context, name string) (*v1alpha1.Cluster, error) {
	cluster := &v1alpha1.Cluster{}
	found, err := s.find(ctx, "", name, cluster)
	if err == nil && !found {
		return nil, fmt.Errorf("the hub has no Cluster %q; see `kubectl get fcl`", name)
	}
	return cluster, onHub("reading the Cluster", err)
}

// onHub adds the next step to an error from the hub. It returns nil for nil.
func onHub(doing string, err error) error {
	var answered apierrors.APIStatus
	switch {
	case err == nil:
		return nil
	case meta.IsNoMatchError(err):
		return fmt.Errorf("%s: fleetauth is not installed in this cluster; check that --context names the hub, or install it", doing)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%s: %w; ask an admin of the hub", doing, err)
	case apierrors.IsServiceUnavailable(err):
		return fmt.Errorf("%s: %w; run `kubectl fleetauth doctor`", doing, err)
	case apierrors.IsUnauthorized(err) || !errors.As(err, &answered):
		return fmt.Errorf("%s: %w; check that --kubeconfig and --context lead to the hub, and that your login is current", doing, err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// inMember is onHub for an error from a member.
func inMember(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w; check that the member is up and that --cluster-kubeconfig is an admin's, and run the command again", doing, err)
}
