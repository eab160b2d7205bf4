package doctor

import (
	"context"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/access"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/kube"
)

// ComponentDiagnosis is the answer of doctor --component.
type ComponentDiagnosis struct {
	Cluster   string   `json:"cluster"`
	Component string   `json:"component"`
	Lacking   []string `json:"lacking"`
	// FleetBinding gives the rights that are lacking.
	FleetBinding *v1alpha1.FleetBinding `json:"fleetBinding,omitempty"`
}

// lackingRights asks a server's own authorizer, so it does not matter which binding gives a right.
func lackingRights(ctx context.Context, s *kube.Server, namespace, name string, need grant.DelegationNeed) (lacking []string, _ error) {
	for _, right := range need.Rights {
		review, err := s.Clientset.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User: serviceaccount.MakeUsername(namespace, name), Groups: append(serviceaccount.MakeGroupNames(namespace), user.AllAuthenticated),
				ResourceAttributes: &right,
			},
		}, metav1.CreateOptions{})
		if err != nil {
			return nil, err
		}
		if !review.Status.Allowed {
			object := strings.Trim(right.Namespace+"/"+right.Name, "/")
			lacking = append(lacking, strings.TrimSpace(right.Verb+" "+access.ResourceName(right.Group, right.Resource)+" "+object))
		}
	}
	return lacking, nil
}

// CheckComponent says what a ServiceAccount in a member lacks for delegated auth.
func CheckComponent(ctx context.Context, member *kube.Server, cluster string, account v1alpha1.Subject) (*ComponentDiagnosis, error) {
	d := &ComponentDiagnosis{Cluster: cluster, Component: account.Namespace + "/" + account.Name, Lacking: []string{}}
	var roles []v1alpha1.RoleGrant
	for _, need := range grant.DelegationNeeds {
		lacking, err := lackingRights(ctx, member, account.Namespace, account.Name, need)
		if err != nil {
			return nil, err
		}
		// The preset of each need includes those before it.
		if len(lacking) > 0 {
			d.Lacking, roles = append(d.Lacking, lacking...), []v1alpha1.RoleGrant{{Preset: need.Preset}}
		}
	}
	if roles != nil {
		d.FleetBinding = &v1alpha1.FleetBinding{
			TypeMeta: v1alpha1.TypeOf("FleetBinding"), ObjectMeta: metav1.ObjectMeta{Name: access.UniqueName("auth", cluster, account.Namespace, account.Name)},
			Spec: v1alpha1.FleetBindingSpec{
				ClusterNames: []string{cluster}, Subjects: []v1alpha1.Subject{account}, SubjectsFrom: v1alpha1.SubjectsFromMember, Roles: roles,
			},
		}
	}
	return d, nil
}
