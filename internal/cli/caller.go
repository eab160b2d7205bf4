package cli

import (
	"context"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
)

func (s *server) whoAmI(ctx context.Context) (grant.Identity, error) {
	review, err := s.clientset.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	return grant.Identity{User: review.Status.UserInfo.Username, Groups: review.Status.UserInfo.Groups}, err
}

// grantable reports whether a grant that named a user would let them in, which it does not for a
// reserved name such as system:admin.
func grantable(user string) bool {
	table := grant.NewTable(v1alpha1.DefaultNamespace)
	table.SetFleetBinding(&v1alpha1.FleetBinding{Spec: v1alpha1.FleetBindingSpec{
		AllClusters: true, Subjects: []v1alpha1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	}})
	_, allowed := table.Decide(grant.Cluster{}, grant.Identity{User: user}, grant.Get, time.Now())
	return allowed
}

// nameFor joins words into a name for a FleetBinding that is offered to the user.
func nameFor(words ...string) string {
	name := strings.Join(words, "-")
	return strings.TrimRight(name[:min(len(name), validation.LabelValueMaxLength)], "-.")
}
