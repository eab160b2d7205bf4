package member

import (
	"fmt"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// DefaultTokenLifetime is what join asks for, and renewal too unless the Secret says otherwise.
const DefaultTokenLifetime = 90 * 24 * time.Hour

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
	client   *rest.RESTClient
}

func readCredential(secret *corev1.Secret) (*Credential, error) {
	c := &Credential{Secret: types.NamespacedName{Namespace: secret.Namespace, Name: secret.Name}, ResourceVersion: secret.ResourceVersion}
	raw, found := secret.Data[v1alpha1.SecretKeyToken]
	c.token = text(raw)
	switch {
	case !found:
		return nil, badCredentials(v1alpha1.ReasonKeyMissing, fmt.Sprintf("Secret %s has no key %q; add it", c.Secret, v1alpha1.SecretKeyToken))
	case c.token == "":
		return nil, badCredentials(v1alpha1.ReasonTokenEmpty, fmt.Sprintf("the token in Secret %s is empty; put a token from the member in it", c.Secret))
	case strings.ContainsFunc(c.token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, badCredentials(v1alpha1.ReasonTokenMalformed, fmt.Sprintf(
			"the token in Secret %s has a space, a line break or a character that is not ASCII inside it; store the token alone, on one line", c.Secret))
	}
	// The claims only set a schedule; the member is the one to verify them. An opaque token has none.
	var claims jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(c.token, &claims); err == nil && claims.ExpiresAt != nil {
		c.ExpiresAt = claims.ExpiresAt.Time
		if secret.Labels[v1alpha1.ManagedBy] == v1alpha1.ByJoin && claims.IssuedAt != nil {
			c.schedule(claims.IssuedAt.Time, secret.Annotations)
		}
	}
	return c, nil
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

// text reads a Secret's value as an editor may have saved it.
func text(raw []byte) string {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return strings.TrimSpace(string(decoded))
}
