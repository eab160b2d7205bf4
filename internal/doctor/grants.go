package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/kube"
	"github.com/fleetauth/fleetauth/internal/shell"
)

const karmadaGroup = "cluster.karmada.io"

// checkNearMisses finds RBAC that was meant as a grant, and that Kubernetes accepts, but is none.
func checkNearMisses(ctx context.Context, hub *kube.Server) (findings []Finding) {
	var (
		clusterRoles rbacv1.ClusterRoleList
		roles        rbacv1.RoleList
		bindings     rbacv1.RoleBindingList
	)
	for _, list := range []client.ObjectList{&clusterRoles, &roles, &bindings} {
		if err := hub.List(ctx, list); err != nil {
			return []Finding{unchecked("grants", err)}
		}
	}
	opening := map[string]bool{}
	for _, role := range clusterRoles.Items {
		// An aggregated role has its rules from others, which are the ones to fix. Bound in a
		// namespace it is there for those other rules, as edit or admin would be.
		if role.AggregationRule == nil {
			findings = append(findings, checkRole(&role)...)
			opening[role.Name] = slices.ContainsFunc(role.Rules, opens)
		}
	}
	const onlyClusterWide = "a grant is a ClusterRoleBinding to a ClusterRole; in a namespace, " + proxyv1.ProxyResource + " opens nothing"
	for _, role := range roles.Items {
		if slices.ContainsFunc(role.Rules, opens) {
			findings = append(findings, failed("Role "+role.Namespace+"/"+role.Name, onlyClusterWide, "move the rule to a ClusterRole, or use `kubectl fleetauth grant`"))
		}
	}
	for _, binding := range bindings.Items {
		if binding.RoleRef.Kind == grant.ClusterRole.String() && opening[binding.RoleRef.Name] {
			findings = append(findings, failed("RoleBinding "+binding.Namespace+"/"+binding.Name, onlyClusterWide,
				"replace it with a ClusterRoleBinding, or use `kubectl fleetauth grant --namespace`"))
		}
	}
	if len(findings) == 0 {
		return []Finding{passed("grants", "no role looks like a grant without being one")}
	}
	return findings
}

func opens(rule rbacv1.PolicyRule) bool { return grant.RuleVerbs(rule) != 0 }

func checkRole(role *rbacv1.ClusterRole) (findings []Finding) {
	grants := slices.DeleteFunc(slices.Clone(role.Rules), func(rule rbacv1.PolicyRule) bool { return !opens(rule) })
	for _, rule := range role.Rules {
		meant, mistake := meantAs(rule)
		if mistake == "" {
			continue
		}
		if fixed, _ := rbacvalidation.Covers(grants, []rbacv1.PolicyRule{meant}); !fixed {
			findings = append(findings, failed("ClusterRole "+role.Name, "a rule grants nothing: "+mistake, addRuleCommand(role.Name, meant)))
		}
	}
	return findings
}

// meantAs returns the grant that a rule misses, and by what; or no mistake if it is not a near miss.
func meantAs(rule rbacv1.PolicyRule) (meant rbacv1.PolicyRule, mistake string) {
	meant = rbacv1.PolicyRule{APIGroups: []string{proxyv1.Group}, Resources: []string{proxyv1.ProxyResource}, Verbs: rule.Verbs, ResourceNames: rule.ResourceNames}
	group, resource := slices.Contains(rule.APIGroups, proxyv1.Group), slices.Contains(rule.Resources, proxyv1.ProxyResource)
	anyResource := slices.Contains(rule.Resources, rbacv1.ResourceAll) || slices.Contains(rule.Resources, "*/proxy")
	switch {
	case opens(rule):
	case resource && !opens(meant):
		meant.Verbs = grant.Get.Names()
		mistake = fmt.Sprintf("none of its verbs %q is one that a proxied request has; a list or a watch needs get", rule.Verbs)
	case resource && slices.Contains(rule.APIGroups, v1alpha1.GroupVersion.Group):
		mistake = fmt.Sprintf("it names the group %s, as `kubectl create clusterrole` writes it, and not %s", v1alpha1.GroupVersion.Group, proxyv1.Group)
	case resource:
		mistake = fmt.Sprintf("it names the groups %q, and not %s", rule.APIGroups, proxyv1.Group)
	case slices.Contains(rule.APIGroups, karmadaGroup) && anyResource && opens(meant):
		mistake = fmt.Sprintf("it names the group %s, and not %s", karmadaGroup, proxyv1.Group)
	case group && slices.Contains(rule.Resources, "clusters") && opens(meant):
		mistake = "it names the resource clusters, and not " + proxyv1.ProxyResource
	}
	return meant, mistake
}

// addRuleCommand adds a rule and changes none, since the near miss may serve other resources too.
func addRuleCommand(role string, rule rbacv1.PolicyRule) string {
	// Strings always encode.
	value, _ := json.Marshal(rule)
	patch := fmt.Sprintf(`[{"op":"add","path":"/rules/-","value":%s}]`, value)
	return "kubectl patch " + shell.Word("clusterrole/"+role) + " --type=json -p " + shell.Word(patch)
}
