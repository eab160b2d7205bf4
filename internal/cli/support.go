package cli

import (
	"context"
	"errors"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/rest"

	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/member"
)

// checkSupport refuses a member that the operator could not work with. It stores nothing there.
func checkSupport(ctx context.Context, admin *server, sameEndpoint bool) error {
	if _, err := admin.whoAmI(ctx); err != nil {
		if running, versionErr := admin.clientset.DiscoveryClient.ServerVersion(); versionErr == nil && member.LacksSelfReview(running.GitVersion, err) {
			return errors.New(member.TooOld(member.Bounded(running.GitVersion)))
		}
		return inMember("asking the member who you are", err)
	}
	review, err := admin.clientset.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: grant.GroupMember, ResourceAttributes: grant.UngrantedRight()},
	}, metav1.CreateOptions{})
	switch {
	// A member that forbids the question enforces something, and the operator asks again.
	case err != nil && !apierrors.IsForbidden(err):
		return inMember("asking whether the member enforces RBAC", err)
	case err == nil && grant.BypassesRBAC(review.Status):
		return errors.New(member.NotEnforcing)
	case sameEndpoint:
		return checkTakesTokens(ctx, admin)
	}
	return nil
}

// checkTakesTokens tries a short-lived token of an account that every cluster has, and that has no rights.
func checkTakesTokens(ctx context.Context, admin *server) error {
	const namespace, account = metav1.NamespacePublic, "default"
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(minTokenLifetime.Seconds()))}}
	request, err := admin.clientset.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		// The accounts' own tokens are tried before they are stored.
		return nil
	} else if err != nil {
		return inMember("asking for a token to try", err)
	}
	if err := admin.checkToken(ctx, request.Status.Token, serviceaccount.MakeUsername(namespace, account)); err != nil {
		return fmt.Errorf("%s takes your login, but no ServiceAccount token (%w). It may be a proxy, such as Rancher's; "+
			"give --endpoint=URL, the address of the member's own API server, and its CA with --ca-file", admin.config.Host, err)
	}
	return nil
}

// checkToken fails unless the server takes a token as a user's.
func (s *server) checkToken(ctx context.Context, token, user string) error {
	if !member.WellFormed(token) {
		return errors.New("the token is empty or malformed")
	}
	config := rest.AnonymousClientConfig(s.config)
	config.BearerToken = token
	holder, err := newServer(config)
	if err != nil {
		return err
	}
	seen, err := holder.whoAmI(ctx)
	if err == nil && seen.User != user {
		err = fmt.Errorf("it is taken for %q", seen.User)
	}
	return withoutToken(err, token)
}
