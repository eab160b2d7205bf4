package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	x509request "k8s.io/apiserver/pkg/authentication/request/x509"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const (
	authConfigMap = "extension-apiserver-authentication"
	reviewTTL     = 10 * time.Second
	reviewTimeout = 5 * time.Second
	// frontProxyTTL is how long a connection's verified client certificate is not verified again.
	// Checking the signature for each request would cost more than the rest of the gateway.
	frontProxyTTL = time.Second
)

// Delegation leaves authentication and authorization to the hub.
type Delegation struct {
	frontProxyCA *dynamiccertificates.ConfigMapCAController
	headerNames  *headerrequest.RequestHeaderAuthRequestController

	certificate, headers, token authenticator.Request
	authorizer                  authorizer.Authorizer
}

// NewDelegation fails, with the command that fixes it, if the hub does not let this account delegate.
func NewDelegation(ctx context.Context, config *rest.Config) (*Delegation, error) {
	hub, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	if err := checkBindings(ctx, hub); err != nil {
		return nil, err
	}
	d := &Delegation{headerNames: headerrequest.NewRequestHeaderAuthRequestController(authConfigMap, metav1.NamespaceSystem, hub,
		"requestheader-username-headers", "requestheader-uid-headers", "requestheader-group-headers",
		"requestheader-extra-headers-prefix", "requestheader-allowed-names")}
	if err := d.headerNames.RunOnce(ctx); err != nil {
		return nil, fmt.Errorf("reading ConfigMap kube-system/%s: %w", authConfigMap, err)
	}
	d.frontProxyCA, err = dynamiccertificates.NewDynamicCAFromConfigMapController("front-proxy", metav1.NamespaceSystem, authConfigMap, "requestheader-client-ca-file", hub)
	if err != nil {
		return nil, err
	}
	verified := authenticator.RequestFunc(func(*http.Request) (*authenticator.Response, bool, error) { return nil, true, nil })
	d.certificate = x509request.NewDynamicCAVerifier(d.frontProxyCA.VerifyOptions, verified, x509request.StringSliceProviderFunc(d.headerNames.AllowedClientNames))
	type names = headerrequest.StringSliceProviderFunc
	d.headers = group.NewAuthenticatedGroupAdder(headerrequest.NewDynamic(
		names(d.headerNames.UsernameHeaders), names(d.headerNames.UIDHeaders), names(d.headerNames.GroupHeaders), names(d.headerNames.ExtraHeaderPrefixes)))
	return d, d.addReviews(hub)
}

func (d *Delegation) addReviews(hub kubernetes.Interface) error {
	retry := &wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Steps: 3}
	review, _, err := authenticatorfactory.DelegatingAuthenticatorConfig{
		TokenAccessReviewClient: hub.AuthenticationV1(), TokenAccessReviewTimeout: reviewTimeout, WebhookRetryBackoff: retry, CacheTTL: reviewTTL,
	}.New()
	if err != nil {
		return err
	}
	d.token = newLogins(review)
	// A denial is not cached: it would delay a new grant.
	d.authorizer, err = authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: hub.AuthorizationV1(), WebhookRetryBackoff: retry, AllowCacheTTL: reviewTTL,
	}.New()
	return err
}

// Start follows the hub's front-proxy settings until the context ends.
func (d *Delegation) Start(ctx context.Context) {
	go d.frontProxyCA.Run(ctx, 1)
	go d.headerNames.Run(ctx, 1)
}

// Ready fails until the hub's front-proxy CA is known.
func (d *Delegation) Ready() error {
	if _, loaded := d.frontProxyCA.VerifyOptions(); !loaded {
		return fmt.Errorf("ConfigMap kube-system/%s has no front-proxy CA; the hub's API server needs --requestheader-client-ca-file", authConfigMap)
	}
	return nil
}

func (d *Delegation) fromFrontProxy(r *http.Request) bool {
	if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		return false
	}
	verifiedAt := &connectionOf(r.Context()).verifiedAt
	if last := verifiedAt.Load(); last != nil && time.Since(*last) < frontProxyTTL {
		return true
	}
	_, verified, _ := d.certificate.AuthenticateRequest(r)
	if verified {
		verifiedAt.Store(new(time.Now()))
	}
	return verified
}

// authenticate returns the caller, and whether the hub's API server forwarded the request.
func (d *Delegation) authenticate(w http.ResponseWriter, r *http.Request) (caller user.Info, viaHub bool, _ *refusal) {
	// This is read first, since the CA may arrive while the certificate is checked.
	caKnown := d.Ready() == nil
	method := d.token
	if viaHub = d.fromFrontProxy(r); viaHub {
		method = d.headers
	}
	response, known, err := method.AuthenticateRequest(r)
	if known && err == nil {
		connectionOf(r.Context()).admit()
		return response.User, viaHub, nil
	}
	if connectionOf(r.Context()).refuse() {
		w.Header().Set("Connection", "close")
	}
	if errors.Is(err, errTooManyLogins) {
		return nil, viaHub, refuse(http.StatusTooManyRequests, "too_many_logins", "too many bad tokens have come, from your address or from all, so a new one is not checked now")
	}
	// A 401 would make a client throw away a login that is good.
	if hubFailed(err) {
		return nil, viaHub, unavailable("hub", "the gateway cannot ask the hub who you are")
	}
	if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 && !caKnown {
		return nil, viaHub, unavailable("hub", "the gateway does not have the hub's front-proxy CA yet")
	}
	return nil, viaHub, refuse(http.StatusUnauthorized, "unauthenticated", "send a bearer token that the hub accepts, or go through the hub's API server")
}

func hubFailed(err error) bool {
	var several utilerrors.Aggregate
	if errors.As(err, &several) {
		return slices.ContainsFunc(several.Errors(), hubFailed)
	}
	var transport *url.Error
	var status apierrors.APIStatus
	return errors.As(err, &transport) || errors.As(err, &status) || errors.Is(err, context.DeadlineExceeded)
}

// authorize returns nil if the hub allows the attributes, and otherwise a refusal.
func (d *Delegation) authorize(ctx context.Context, attributes authorizer.Attributes, denial func() string) *refusal {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	switch decision, _, err := d.authorizer.Authorize(ctx, attributes); {
	case err != nil:
		return unavailable("hub", "the gateway cannot ask the hub what you may do")
	case decision != authorizer.DecisionAllow:
		return forbidden("hub_denied", denial())
	}
	return nil
}

// Guard serves next only to callers whom the hub allows to get the request's path.
func (d *Delegation) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, _, refused := d.authenticate(w, r)
		if refused == nil {
			refused = d.authorize(r.Context(), authorizer.AttributesRecord{User: caller, Verb: "get", Path: r.URL.Path}, func() string {
				role := "a ClusterRole with get on that path in its nonResourceURLs"
				if r.URL.Path == "/metrics" {
					role = "the ClusterRole fleetauth-metrics-reader"
				}
				return fmt.Sprintf("%q may not get %s; bind %s", caller.GetName(), r.URL.Path, role)
			})
		}
		if refused != nil {
			refused.write(w, "")
			return
		}
		next.ServeHTTP(w, r)
	})
}
