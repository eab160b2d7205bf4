package gateway

import (
	"context"
	"errors"
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/kubernetes"

	"github.com/fleetauth/fleetauth/internal/grant"
)

// checkBindings names each delegated-auth binding that the operator's account lacks. Without them
// the gateway would start, and then turn every caller away.
func checkBindings(ctx context.Context, hub kubernetes.Interface) error {
	self, err := hub.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("asking the hub which account this is: %w", err)
	}
	name := self.Status.UserInfo.Username
	subject := fmt.Sprintf("--user=%q", name)
	if account, is := strings.CutPrefix(name, serviceaccount.ServiceAccountUsernamePrefix); is {
		subject = "--serviceaccount=" + account
	}
	var missing []error
	for _, need := range grant.DelegationNeeds {
		for _, right := range need.Rights {
			review, err := hub.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right},
			}, metav1.CreateOptions{})
			if err != nil {
				return fmt.Errorf("asking the hub what this account may do: %w", err)
			}
			if !review.Status.Allowed {
				missing = append(missing, fmt.Errorf("%s cannot %s %s, because it lacks %s; add it with: %s %s",
					name, right.Verb, right.Resource, need.Binding, need.Command, subject))
				break
			}
		}
	}
	return errors.Join(missing...)
}
