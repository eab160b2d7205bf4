package member

import (
	"context"
	"encoding/json"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// whoAmI returns the user that the member takes a token for.
func (c *Connection) whoAmI(ctx context.Context, as *Credential) (string, *Failure) {
	review := &authenticationv1.SelfSubjectReview{}
	if err := as.client.Post().AbsPath("/apis/authentication.k8s.io/v1/selfsubjectreviews").Body(review).Do(ctx).Into(review); err != nil {
		return "", c.explain(as, "asking the member whose token this is", err)
	}
	return review.Status.UserInfo.Username, nil
}

// verifyAccounts checks whose the two tokens are, and returns the manager's name.
func (c *Connection) verifyAccounts(ctx context.Context) (string, *Failure) {
	manager, failure := c.whoAmI(ctx, c.Manager)
	if failure != nil {
		return "", failure
	}
	impersonator, failure := c.whoAmI(ctx, c.Impersonator)
	switch {
	case failure != nil:
		return "", failure
	case impersonator != c.account:
		return "", badCredentials(v1alpha1.ReasonWrongAccount, fmt.Sprintf(
			"the token in Secret %s is of %q, but the impersonator is %q; store that account's token, or correct impersonatorSecretRef's namespace or impersonatorServiceAccount",
			c.Impersonator.Secret, impersonator, c.account))
	case manager == impersonator:
		return "", badCredentials(v1alpha1.ReasonWrongAccount, fmt.Sprintf(
			"the token in Secret %s is of the impersonator, %q; store the token of the manager, %s", c.Manager.Secret, manager, v1alpha1.ManagerName))
	}
	return manager, nil
}

// Version returns the member's version. It is read with the impersonator's token, to check that too.
func (c *Connection) Version(ctx context.Context) (string, *Failure) {
	var info version.Info
	body, err := c.Impersonator.client.Get().AbsPath("/version").SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &info)
	}
	if err != nil {
		return "", c.explain(c.Impersonator, "reading the member's version", err)
	}
	return info.GitVersion, nil
}

// Identity returns the UID of the member's kube-system namespace.
func (c *Connection) Identity(ctx context.Context) (string, *Failure) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	var namespace corev1.Namespace
	if err := c.Manager.client.Get().AbsPath("/api/v1/namespaces/kube-system").Do(ctx).Into(&namespace); err != nil {
		return "", c.explain(c.Manager, "reading the member's identity", err)
	}
	return string(namespace.UID), nil
}

// Renew asks the member for a new token to replace a credential, which is of the given user.
func (c *Connection) Renew(ctx context.Context, credential *Credential, user string) (string, error) {
	namespace, name, err := serviceaccount.SplitUsername(user)
	if err != nil {
		return "", fmt.Errorf("%q is not a ServiceAccount", user)
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(credential.lifetime.Seconds()))}}
	err = c.Manager.client.Post().AbsPath("/api/v1/namespaces", namespace, "serviceaccounts", name, "token").Body(request).Do(ctx).Into(request)
	if err != nil {
		return "", fmt.Errorf("asking for a token: %s", c.Redact(err))
	}
	return request.Status.Token, nil
}
