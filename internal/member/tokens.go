package member

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

const (
	// DefaultTokenLifetime is what join asks for, and renewal too unless the Secret says otherwise.
	DefaultTokenLifetime = 90 * 24 * time.Hour
	maxTokenBytes        = 16 << 10
)

// Tokens are a Cluster's two credentials, and the CA by which its member is verified. They do not change.
type Tokens struct {
	Manager, Impersonator *Credential
	authority             string
}

// TokenSource returns a Cluster's tokens. Its error is a *Failure if the Cluster's owner must fix the cause.
type TokenSource func(context.Context, *v1alpha1.ClusterSpec) (*Tokens, error)

// FromSecrets is the TokenSource that reads a Cluster's two Secrets with hub, which must not be a cache.
func FromSecrets(hub client.Reader) TokenSource {
	return func(ctx context.Context, spec *v1alpha1.ClusterSpec) (*Tokens, error) {
		var secrets [2]corev1.Secret
		for i, ref := range []v1alpha1.SecretReference{spec.SecretRef, spec.ImpersonatorSecretRef} {
			if err := hub.Get(ctx, ref.Key(), &secrets[i]); apierrors.IsNotFound(err) {
				return nil, badCredentials(v1alpha1.ReasonSecretNotFound,
					fmt.Sprintf("Secret %s does not exist on the hub; create it, or run `kubectl fleetauth join`", ref.Key()))
			} else if err != nil {
				return nil, fmt.Errorf("reading Secret %s from the hub: %w", ref.Key(), err)
			}
		}
		return readTokens(&secrets[0], &secrets[1])
	}
}

func readTokens(manager, impersonator *corev1.Secret) (t *Tokens, err error) {
	t = &Tokens{authority: cmp.Or(Text(manager.Data[v1alpha1.SecretKeyCABundle]), Text(manager.Data[v1alpha1.SecretKeyCACert]))}
	if t.Manager, err = readCredential(manager); err == nil {
		t.Impersonator, err = readCredential(impersonator)
	}
	return t, err
}

// Credential is one of a Cluster's two tokens.
type Credential struct {
	Secret          types.NamespacedName
	ResourceVersion string
	// ExpiresAt is zero if the token does not say.
	ExpiresAt time.Time
	// RenewAt is zero unless join made the Secret and its token expires.
	RenewAt time.Time

	lifetime time.Duration
	token    string
}

func readCredential(secret *corev1.Secret) (*Credential, error) {
	c := &Credential{Secret: client.ObjectKeyFromObject(secret), ResourceVersion: secret.ResourceVersion}
	raw, found := secret.Data[v1alpha1.SecretKeyToken]
	c.token = Text(raw)
	switch {
	case !found:
		return nil, badCredentials(v1alpha1.ReasonKeyMissing, fmt.Sprintf("Secret %s has no key %q; add it", c.Secret, v1alpha1.SecretKeyToken))
	case c.token == "":
		return nil, badCredentials(v1alpha1.ReasonTokenEmpty, fmt.Sprintf("the token in Secret %s is empty; put a token from the member in it", c.Secret))
	case !WellFormed(c.token):
		return nil, badCredentials(v1alpha1.ReasonTokenMalformed, fmt.Sprintf(
			"the token in Secret %s has a space, a line break or a character that is not ASCII inside it, or is over 16 KiB; store the token alone, on one line", c.Secret))
	}
	if claims := ClaimsOf(c.token); claims.ExpiresAt != nil {
		c.ExpiresAt = claims.ExpiresAt.Time
		if secret.Labels[v1alpha1.ManagedBy] == v1alpha1.ByJoin && claims.IssuedAt != nil {
			c.schedule(claims.IssuedAt.Time, secret.Annotations)
		}
	}
	return c, nil
}

// WellFormed reports whether a text can be a bearer token.
func WellFormed(token string) bool {
	return token != "" && len(token) <= maxTokenBytes && !strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' })
}

// schedule counts from the hub's record of the last renewal where there is one. By the member's
// clock alone, a hub whose own clock ran ahead would find every new token due at once.
func (c *Credential) schedule(issuedAt time.Time, annotations map[string]string) {
	granted := c.ExpiresAt.Sub(issuedAt)
	if renewedAt, err := time.Parse(time.RFC3339, annotations[v1alpha1.AnnotationRenewedAt]); err == nil {
		issuedAt = renewedAt
	}
	c.RenewAt = issuedAt.Add(max(granted/3, time.Minute))
	c.lifetime = DefaultTokenLifetime
	if asked, err := time.ParseDuration(annotations[v1alpha1.AnnotationTokenLifetime]); err == nil {
		c.lifetime = asked
	}
}

// Claims are what a ServiceAccount token says of itself. Only the member verifies them.
type Claims struct {
	jwt.RegisteredClaims
	Bound struct {
		Account struct {
			UID types.UID `json:"uid"`
		} `json:"serviceaccount"`
	} `json:"kubernetes.io"`
	LegacyUID types.UID `json:"kubernetes.io/serviceaccount/service-account.uid"`
}

// ClaimsOf returns no claims for a token that is not a JWT, and no expiry that a status could not hold.
func ClaimsOf(token string) (claims Claims) {
	_, _, _ = jwt.NewParser().ParseUnverified(token, &claims)
	if at := claims.ExpiresAt; at != nil && (at.Unix() < 0 || at.Unix() >= time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC).Unix()) {
		claims.ExpiresAt = nil
	}
	return claims
}

// AccountUID returns the UID of the ServiceAccount that the token is of.
func (c Claims) AccountUID() types.UID { return cmp.Or(c.Bound.Account.UID, c.LegacyUID) }

// Text reads a Secret's value or a file as an editor may have saved it.
func Text(raw []byte) string {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return strings.TrimSpace(string(decoded))
}
