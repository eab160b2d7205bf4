package cli

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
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
func lackingRights(ctx context.Context, s *server, namespace, name string, need grant.DelegationNeed) (lacking []string, _ error) {
	for _, right := range need.Rights {
		review, err := s.clientset.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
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
			lacking = append(lacking, strings.TrimSpace(right.Verb+" "+resourceName(right.Group, right.Resource)+" "+object))
		}
	}
	return lacking, nil
}

func (p *plugin) examineComponent(ctx context.Context, o *doctorOptions) error {
	if o.cluster == "" || o.component == "" {
		return usagef("to check a component, give both --cluster=NAME and --component=NAMESPACE/NAME")
	}
	account, err := parseAccount("--component", o.component)
	if err != nil {
		return err
	}
	member, err := p.wayInto(ctx, o)
	if err != nil {
		return err
	}
	d, err := diagnoseComponent(ctx, member, o.cluster, account)
	if err != nil {
		return fmt.Errorf("asking the member: %w; this needs create on subjectaccessreviews there, so get that through a grant, or give --cluster-kubeconfig", err)
	}
	if found, err := member.find(ctx, account.Namespace, account.Name, &corev1.ServiceAccount{}); !found && err == nil {
		p.progress("The member has no ServiceAccount %s yet; check the spelling", d.Component)
	}
	if err := p.printComponent(d, o.output); err != nil || d.FleetBinding == nil {
		return err
	}
	return exitError{fmt.Errorf("%s lacks rights in %s; apply the FleetBinding above to the hub", d.Component, d.Cluster), ExitNo}
}

func (p *plugin) wayInto(ctx context.Context, o *doctorOptions) (*server, error) {
	if err := checkName(o.cluster); err != nil {
		return nil, err
	}
	hub, err := p.hub()
	if err != nil {
		return nil, err
	}
	if !o.given() {
		return hub.through(o.cluster)
	}
	cluster, err := hub.cluster(ctx, o.cluster)
	if err != nil {
		return nil, err
	}
	member, err := p.openMember(&o.memberFlags)
	if err != nil {
		return nil, err
	}
	identity, err := reach(ctx, member)
	if err == nil && identity != cluster.Status.Identity {
		err = errWrongMember(member, o.cluster)
	}
	return member, err
}

func diagnoseComponent(ctx context.Context, member *server, cluster string, account v1alpha1.Subject) (*ComponentDiagnosis, error) {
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
			TypeMeta: typeOf("FleetBinding"), ObjectMeta: metav1.ObjectMeta{Name: uniqueNameFor("auth", cluster, account.Namespace, account.Name)},
			Spec: v1alpha1.FleetBindingSpec{
				ClusterNames: []string{cluster}, Subjects: []v1alpha1.Subject{account}, SubjectsFrom: v1alpha1.SubjectsFromMember, Roles: roles,
			},
		}
	}
	return d, nil
}

// printComponent writes its text as comments, so that the whole of it can be applied.
func (p *plugin) printComponent(d *ComponentDiagnosis, output format) error {
	if output != "" {
		return output.print(p.Out, d)
	}
	if d.FleetBinding == nil {
		fmt.Fprintf(p.Out, "# In %s, %s has every right that delegated auth needs.\n", d.Cluster, d.Component)
		return nil
	}
	fmt.Fprintf(p.Out, "# In %s, %s may not:\n#   %s\n", d.Cluster, d.Component, strings.Join(d.Lacking, "\n#   "))
	return format("yaml").print(p.Out, d.FleetBinding)
}
