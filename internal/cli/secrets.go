package cli

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/member"
)

const (
	// annotationMember holds, on a Secret, the identity of the member that issued its token.
	annotationMember = "fleetauth.io/member"
	// annotationOwnCA marks a Secret whose CA came from --ca-file, so that a later join keeps it.
	annotationOwnCA = "fleetauth.io/ca-from-file"
	// minTokenLifetime is the least that an API server accepts.
	minTokenLifetime = 10 * time.Minute
)

// credentials describe the two Secrets that join makes for a Cluster.
type credentials struct {
	cluster, namespace, identity string
	lifetime                     time.Duration
	authority                    []byte
	ownAuthority                 bool
	// sameEndpoint says that the hub reaches the member where the kubeconfig does, so that a token can be tried.
	sameEndpoint bool
}

func (c credentials) managerRef() v1alpha1.SecretReference {
	return v1alpha1.SecretReference{Namespace: c.namespace, Name: c.cluster}
}

func (c credentials) impersonatorRef() v1alpha1.SecretReference {
	return v1alpha1.SecretReference{Namespace: c.namespace, Name: c.cluster + "-impersonator"}
}

// serve reports whether a Cluster has the Secrets and the account that join would give it.
func (c credentials) serve(cluster *v1alpha1.Cluster) bool {
	spec := &cluster.Spec
	return spec.SecretRef == c.managerRef() && spec.ImpersonatorSecretRef == c.impersonatorRef() && spec.Impersonator().Name == v1alpha1.ImpersonatorName
}

// keep takes the lifetime and the CA over from the manager's Secret, which may be nil.
func (c *credentials) keep(secret *corev1.Secret) {
	c.lifetime = member.DefaultTokenLifetime
	if secret == nil {
		return
	}
	if lifetime, err := time.ParseDuration(secret.Annotations[v1alpha1.AnnotationTokenLifetime]); err == nil {
		c.lifetime = lifetime
	}
	c.authority, c.ownAuthority = secret.Data[v1alpha1.SecretKeyCABundle], secret.Annotations[annotationOwnCA] != ""
}

// findSecret returns nil for a Secret that does not exist.
func findSecret(ctx context.Context, hub *server, ref v1alpha1.SecretReference) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	if found, err := hub.find(ctx, ref.Namespace, ref.Name, secret); !found {
		return nil, onHub("reading Secret "+ref.Key().String(), err)
	}
	return secret, nil
}

// checkFree returns those of the two Secrets that exist, and fails if one is not this Cluster's.
func (c credentials) checkFree(ctx context.Context, hub *server) (existing []*corev1.Secret, _ error) {
	for _, ref := range []v1alpha1.SecretReference{c.managerRef(), c.impersonatorRef()} {
		secret, err := findSecret(ctx, hub, ref)
		if secret != nil {
			existing, err = append(existing, secret), c.checkOwn(secret)
		}
		if err != nil {
			return nil, err
		}
	}
	return existing, nil
}

func (c credentials) checkOwn(secret *corev1.Secret) error {
	if madeByJoin(secret) && secret.Labels[v1alpha1.LabelCluster] == c.cluster {
		return nil
	}
	return fmt.Errorf("join did not make the hub's Secret %s/%s for the Cluster %q, so it is never overwritten; "+
		"put new tokens in it yourself, or join under another name or --cluster-namespace", secret.Namespace, secret.Name, c.cluster)
}

// issue asks the member for both tokens and stores them on the hub.
func (c credentials) issue(ctx context.Context, hub, admin *server) error {
	if err := hub.ensureNamespace(ctx, c.namespace); err != nil {
		return onHub("creating namespace "+c.namespace, err)
	}
	if err := c.issueOne(ctx, hub, admin, v1alpha1.ManagerName, c.managerRef()); err != nil {
		return err
	}
	return c.issueOne(ctx, hub, admin, v1alpha1.ImpersonatorName, c.impersonatorRef())
}

func (c credentials) issueOne(ctx context.Context, hub, admin *server, account string, ref v1alpha1.SecretReference) error {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(c.lifetime.Seconds()))}}
	request, err := admin.clientset.CoreV1().ServiceAccounts(c.namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return inMember("asking for a token of "+account, err)
	}
	token := request.Status.Token
	if err := admin.checkToken(ctx, token, serviceaccount.MakeUsername(c.namespace, account)); err != nil && (c.sameEndpoint || !member.WellFormed(token)) {
		return fmt.Errorf("the member does not accept the token that it issued for %s, so that is not stored: %w", account, err)
	}
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}}
		_, err := controllerutil.CreateOrUpdate(ctx, hub, secret, func() error { return c.fill(secret, token) })
		return err
	})
	return withoutToken(onHub("writing Secret "+ref.Key().String(), err), token)
}

// withoutToken is for a server's error, which can quote the request. It returns nil for nil.
func withoutToken(err error, token string) error {
	if err == nil {
		return nil
	}
	return errors.New(strings.NewReplacer(token, "[token]", base64.StdEncoding.EncodeToString([]byte(token)), "[token]").Replace(err.Error()))
}

func (c credentials) fill(secret *corev1.Secret, token string) error {
	if err := c.checkOwn(secret); err != nil && secret.ResourceVersion != "" {
		return err
	}
	metav1.SetMetaDataLabel(&secret.ObjectMeta, v1alpha1.ManagedBy, v1alpha1.ByJoin)
	metav1.SetMetaDataLabel(&secret.ObjectMeta, v1alpha1.LabelCluster, c.cluster)
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, v1alpha1.AnnotationTokenLifetime, c.lifetime.String())
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, annotationMember, c.identity)
	for _, stale := range []string{v1alpha1.AnnotationRenewedAt, annotationOwnCA, corev1.LastAppliedConfigAnnotation} {
		delete(secret.Annotations, stale)
	}
	secret.Data = map[string][]byte{v1alpha1.SecretKeyToken: []byte(token)}
	if secret.Name == c.managerRef().Name && len(c.authority) > 0 {
		secret.Data[v1alpha1.SecretKeyCABundle] = c.authority
		if c.ownAuthority {
			secret.Annotations[annotationOwnCA] = "true"
		}
	}
	return nil
}

func tokenOf(secret *corev1.Secret) string { return member.Text(secret.Data[v1alpha1.SecretKeyToken]) }

func claimsOf(secret *corev1.Secret) member.Claims { return member.ClaimsOf(tokenOf(secret)) }
