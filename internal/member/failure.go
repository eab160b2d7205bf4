package member

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

const maxMessageBytes = 900

// Failure is an error that knows which of a Cluster's conditions it makes false.
type Failure struct {
	Condition, Reason, Message string
	// Raced says that a write met a newer object than the one it was planned from.
	Raced bool
}

func (f *Failure) Error() string { return f.Message }

// Bounded cuts a message to fit in an Event.
func Bounded(message string) string {
	if len(message) <= maxMessageBytes {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessageBytes], "") + "…"
}

func badCredentials(reason, message string) *Failure {
	return &Failure{Condition: v1alpha1.ConditionCredentialsValid, Reason: reason, Message: message}
}

// Redact returns an error's text without the tokens, which a server could have echoed.
func (c *Connection) Redact(err error) string {
	return Bounded(strings.NewReplacer(c.Manager.token, "[token]", c.Impersonator.token, "[token]").Replace(err.Error()))
}

// explain turns the error of a call made with a credential into a Failure.
func (c *Connection) explain(as *Credential, doing string, err error) *Failure {
	var untrusted *tls.CertificateVerificationError
	var answered apierrors.APIStatus
	failure := &Failure{Condition: v1alpha1.ConditionReachable, Reason: v1alpha1.ReasonUnreachable}
	advice := "check that the member is up, and that the hub can reach spec.apiEndpoint or needs spec.proxyURL"
	switch {
	case apierrors.IsUnauthorized(err):
		if !as.ExpiresAt.IsZero() && time.Now().After(as.ExpiresAt) {
			return badCredentials(v1alpha1.ReasonTokenExpired, fmt.Sprintf(
				"the token in Secret %s expired at %s; run `kubectl fleetauth join` again, or put a new token in the Secret",
				as.Secret, as.ExpiresAt.UTC().Format(time.RFC3339)))
		}
		return badCredentials(v1alpha1.ReasonTokenRejected, fmt.Sprintf(
			"the member rejects the token in Secret %s; run `kubectl fleetauth join` again, or put a new token in the Secret", as.Secret))
	case errors.As(err, &untrusted):
		failure.Reason = v1alpha1.ReasonUntrustedCertificate
		advice = fmt.Sprintf("no token was sent; correct caBundle in Secret %s, or spec.tlsServerName", c.Manager.Secret)
	case apierrors.IsForbidden(err) && as == c.Manager:
		failure.Condition, failure.Reason = v1alpha1.ConditionSynced, v1alpha1.ReasonManagerForbidden
		advice = "give the manager the rights in config/member, or run `kubectl fleetauth join` again"
	case errors.As(err, &answered):
		advice = "check the member's health, and that spec.apiEndpoint is its API server"
	}
	failure.Message = fmt.Sprintf("%s: %s; %s", doing, c.Redact(err), advice)
	return failure
}

// explainWrite is explain for a write. A member that answers with a refusal is not unreachable.
func (c *Connection) explainWrite(doing string, err error) *Failure {
	var answered apierrors.APIStatus
	if !errors.As(err, &answered) || apierrors.IsUnauthorized(err) {
		return c.explain(c.Manager, doing, err)
	}
	return &Failure{
		Condition: v1alpha1.ConditionSynced, Reason: v1alpha1.ReasonWriteFailed,
		Message: fmt.Sprintf("%s: %s; it is retried, so mend the cause in the member", doing, c.Redact(err)),
		Raced:   apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err),
	}
}
