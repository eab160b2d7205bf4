package grant

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// PolicyRBACPrefix and an AccessPolicy's name, a colon and a verb make the name of a ClusterRole and its binding on the hub.
const PolicyRBACPrefix = "fleetauth:policy:"

// The verbs on an AccessPolicy that the hub's admission policy asks for.
const (
	VerbRequest = "request"
	VerbApprove = "approve"
)

// SetRequest notes whether an AccessRequest has been revoked, so that its end needs no leader.
func (t *Table) SetRequest(object *v1alpha1.AccessRequest) (changed bool) {
	ended := object.Spec.RevokedBy != "" || object.Status.Phase == v1alpha1.PhaseRevoked
	if changed = ended && !t.revoked.Has(object.UID); changed {
		t.revoked.Insert(object.UID)
	}
	return changed
}

// DeleteRequest forgets an AccessRequest, unless its FleetBinding is still there. That then gives nothing.
func (t *Table) DeleteRequest(object *v1alpha1.AccessRequest) {
	if b := t.fleetBindings[v1alpha1.RequestBindingPrefix+object.Name]; b != nil && b.requestUID == object.UID {
		t.revoked.Insert(object.UID)
	} else {
		t.revoked.Delete(object.UID)
	}
}

// RequestOf returns the reference to the AccessRequest that a FleetBinding was written for, or nil.
func RequestOf(object *v1alpha1.FleetBinding) *metav1.OwnerReference {
	if owner := metav1.GetControllerOf(object); owner != nil && owner.Kind == "AccessRequest" && owner.APIVersion == v1alpha1.GroupVersion.String() {
		return owner
	}
	return nil
}

// Offer returns what an AccessPolicy offers, as a FleetBinding with no subjects.
func Offer(policy *v1alpha1.AccessPolicy) *FleetBinding {
	spec := &policy.Spec
	return ParseFleetBinding(&v1alpha1.FleetBinding{Spec: v1alpha1.FleetBindingSpec{
		ClusterSelector: spec.ClusterSelector, ClusterNames: spec.ClusterNames, AllClusters: spec.AllClusters, IncludeHub: spec.IncludeHub, Roles: spec.Roles,
	}})
}

// PolicyRBAC returns the ClusterRoles and bindings that let a policy's requesters and approvers do their part on the hub.
func PolicyRBAC(policy *v1alpha1.AccessPolicy) (objects []Object) {
	group := []string{v1alpha1.GroupVersion.Group}
	for verb, named := range map[string][]v1alpha1.Subject{VerbRequest: policy.Spec.Requesters, VerbApprove: policy.Spec.Approvers} {
		onRequests := []string{"get", "list", "watch", "update", "patch"}
		if verb == VerbRequest {
			onRequests = append(onRequests, "create")
		}
		var subjects []rbacv1.Subject
		for _, subject := range subjectsOf(named) {
			subjects = append(subjects, subject.RBAC())
		}
		role := Object{Key: Key{Kind: ClusterRole, Name: PolicyRBACPrefix + policy.Name + ":" + verb}, Rules: []rbacv1.PolicyRule{
			{APIGroups: group, Resources: []string{"accesspolicies"}, Verbs: []string{verb}, ResourceNames: []string{policy.Name}},
			{APIGroups: group, Resources: []string{"accesspolicies"}, Verbs: []string{"get", "list"}},
			{APIGroups: group, Resources: []string{"accessrequests"}, Verbs: onRequests},
		}}
		if len(subjects) > 0 {
			objects = append(objects, role, bind(role.Key, "", role.Name, "", subjects))
		}
	}
	return objects
}

// Among reports whether a list of subjects names a caller, or one of their groups.
func (i UserInfo) Among(subjects []v1alpha1.Subject) bool {
	own := i.subjects()
	return slices.ContainsFunc(subjectsOf(subjects), func(subject Subject) bool { return slices.Contains(own, subject) })
}
