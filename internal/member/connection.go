package member

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/utils/lru"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

const (
	// answerTimeout bounds each step that a healthy member takes at once: a dial, a handshake, a
	// ping, a probe.
	answerTimeout = 5 * time.Second
	// writeTimeout leaves room for a member's admission webhooks.
	writeTimeout = 15 * time.Second
	// headerTimeout is a little more than the minute after which an API server gives up by itself.
	headerTimeout = 70 * time.Second
)

var codecs = scheme.Codecs.WithoutConversion()

// Connection is a way into one member. It does not change: a new token or spec makes a new one,
// which keeps the pooled connections if the address is the same.
type Connection struct {
	Manager, Impersonator *Credential

	account string
	pool    *pool
	permits permits
	users   userQueue
}

// address is everything that decides where a connection leads.
type address struct {
	endpoint, serverName, proxy, authority string
}

type pool struct {
	address  address
	endpoint *url.URL
	// An upgrade takes over its connection, which HTTP/2 cannot give it.
	shared, upgrades *http.Transport
}

func newConnection(spec *v1alpha1.ClusterSpec, manager, impersonator *corev1.Secret, previous *Connection) (c *Connection, err error) {
	account := spec.Impersonator()
	c = &Connection{account: serviceaccount.MakeUsername(account.Namespace, account.Name)}
	c.permits.answers, c.users.pace = lru.New(maxAnswers), rate.NewLimiter(rate.Every(userPeriod), userBurst)
	if c.Manager, err = readCredential(manager); err != nil {
		return nil, err
	}
	if c.Impersonator, err = readCredential(impersonator); err != nil {
		return nil, err
	}
	authority := cmp.Or(text(manager.Data[v1alpha1.SecretKeyCABundle]), text(manager.Data[v1alpha1.SecretKeyCACert]))
	where := address{spec.APIEndpoint, spec.TLSServerName, spec.ProxyURL, authority}
	if previous != nil && previous.pool.address == where {
		if c.account == previous.account && c.Manager.same(previous.Manager) && c.Impersonator.same(previous.Impersonator) {
			return previous, nil
		}
		c.pool = previous.pool
	} else if c.pool, err = newPool(where, c.Manager); err != nil {
		return nil, err
	}
	return c, errors.Join(c.pool.equip(c.Manager), c.pool.equip(c.Impersonator))
}

func (c *Credential) same(other *Credential) bool {
	return c.Secret == other.Secret && c.ResourceVersion == other.ResourceVersion && c.token == other.token
}

func newPool(where address, manager *Credential) (*pool, error) {
	endpoint, endpointErr := url.Parse(strings.TrimRight(where.endpoint, "/"))
	proxy, proxyErr := url.Parse(where.proxy)
	if endpointErr != nil || proxyErr != nil || endpoint.Scheme != "https" {
		return nil, &Failure{
			Condition: v1alpha1.ConditionReachable, Reason: v1alpha1.ReasonInvalidAddress,
			Message: "spec.apiEndpoint must be an https URL, and spec.proxyURL a URL",
		}
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: where.serverName}
	if where.authority != "" {
		roots, err := certutil.NewPoolFromBytes([]byte(where.authority))
		if err != nil {
			return nil, badCredentials(v1alpha1.ReasonInvalidCA, fmt.Sprintf(
				"the CA in Secret %s is not a PEM certificate; store the member's ca.crt as it is, not encoded a second time", manager.Secret))
		}
		config.RootCAs = roots
	}
	dialer := &net.Dialer{Timeout: answerTimeout, KeepAlive: 15 * time.Second}
	build := func(http2 bool) *http.Transport {
		t := &http.Transport{
			DialContext:           dialer.DialContext,
			TLSClientConfig:       config.Clone(),
			TLSHandshakeTimeout:   answerTimeout,
			ResponseHeaderTimeout: headerTimeout,
			IdleConnTimeout:       90 * time.Second,
			MaxIdleConnsPerHost:   32,
			DisableCompression:    true,
			ForceAttemptHTTP2:     http2,
			HTTP2:                 &http.HTTP2Config{SendPingTimeout: answerTimeout, PingTimeout: answerTimeout, MaxReceiveBufferPerStream: 1 << 20},
		}
		if where.proxy != "" {
			t.Proxy = http.ProxyURL(proxy)
		}
		// This covers only the hop to the proxy, which would otherwise be verified as if it were the member.
		if proxy.Scheme == "https" {
			t.DialTLSContext = (&tls.Dialer{NetDialer: dialer, Config: proxyTLS(where.authority)}).DialContext
		}
		return t
	}
	return &pool{address: where, endpoint: endpoint, shared: build(true), upgrades: build(false)}, nil
}

// proxyTLS trusts the system roots and the member's CA bundle.
func proxyTLS(authority string) *tls.Config {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM([]byte(authority))
	return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots}
}

func (p *pool) equip(credential *Credential) (err error) {
	config := &rest.Config{Host: p.endpoint.String(), QPS: -1, WarningHandler: rest.NoWarnings{}}
	config.ContentType, config.NegotiatedSerializer = runtime.ContentTypeProtobuf, codecs
	credential.client, err = rest.UnversionedRESTClientForConfigAndClient(config, &http.Client{
		Transport:     transport.NewUserAgentRoundTripper("fleetauth", transport.NewBearerAuthRoundTripper(credential.token, p.shared)),
		CheckRedirect: func(*http.Request, []*http.Request) error { return errors.New("a redirect is not followed") },
	})
	return err
}

func (p *pool) close() {
	p.shared.CloseIdleConnections()
	p.upgrades.CloseIdleConnections()
}

// Endpoint returns the member's URL, with no final slash. It must not be changed.
func (c *Connection) Endpoint() *url.URL { return c.pool.endpoint }

// Forward sends a caller's request with the impersonator's token. It sets a header on the request.
func (c *Connection) Forward(request *http.Request) (*http.Response, error) {
	request.Header.Set("Authorization", "Bearer "+c.Impersonator.token)
	if request.Header.Get("Upgrade") != "" {
		return c.pool.upgrades.RoundTrip(request)
	}
	return c.pool.shared.RoundTrip(request)
}
