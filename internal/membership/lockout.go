package membership

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/kube"
)

// clearingRights are what clearMember needs.
var clearingRights = []rbacv1.PolicyRule{
	{APIGroups: []string{rbacv1.GroupName}, Resources: []string{"clusterroles", "clusterrolebindings", "roles", "rolebindings"}, Verbs: []string{"get", "list", "delete"}},
	{APIGroups: []string{""}, Resources: []string{"serviceaccounts"}, Verbs: []string{"get", "delete"}},
}

// checkOwnRights fails if the caller owes a right that unjoin needs to a FleetBinding, whose
// bindings go before the accounts do.
func checkOwnRights(ctx context.Context, member *kube.Server) error {
	caller, err := member.WhoAmI(ctx)
	if err != nil {
		return kube.InMember("asking the member who you are", err)
	}
	var bindings rbacv1.ClusterRoleBindingList
	if err := member.List(ctx, &bindings); err != nil {
		return kube.InMember("listing clusterrolebindings", err)
	}
	var own, all []rbacv1.PolicyRule
	var lenders []string
	for _, binding := range bindings.Items {
		if !slices.ContainsFunc(binding.Subjects, func(subject rbacv1.Subject) bool { return isCaller(subject, caller) }) {
			continue
		}
		var role rbacv1.ClusterRole
		if _, err := member.Find(ctx, "", binding.RoleRef.Name, &role); err != nil {
			return kube.InMember("reading your roles", err)
		}
		all = append(all, role.Rules...)
		if v1alpha1.WrittenBy(&binding, v1alpha1.ByReconciler) {
			lenders = append(lenders, binding.Labels[v1alpha1.LabelFleetBinding])
		} else {
			own = append(own, role.Rules...)
		}
	}
	_, lackingNow := rbacvalidation.Covers(all, clearingRights)
	if _, lackingThen := rbacvalidation.Covers(own, clearingRights); len(lackingThen) == len(lackingNow) {
		return nil
	}
	return refuse(BorrowedRights, "your rights in the member come from the FleetBindings %q, and would end before the accounts are removed", lenders)
}

func isCaller(subject rbacv1.Subject, caller grant.UserInfo) bool {
	switch subject.Kind {
	case rbacv1.GroupKind:
		return slices.Contains(caller.Groups, subject.Name)
	case rbacv1.ServiceAccountKind:
		return caller.User == serviceaccount.MakeUsername(subject.Namespace, subject.Name)
	}
	return caller.User == subject.Name
}
