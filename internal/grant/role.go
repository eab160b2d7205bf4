package grant

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// fleetRole is one role of a FleetBinding, with its scope.
type fleetRole struct {
	// id is "clusterrole:NAME", "role:NAME" or "rules:DIGEST".
	id string
	// ref has no name if the role is given as rules.
	ref   Key
	rules []rbacv1.PolicyRule

	clusterWide bool
	namespaces  sets.Set[string]
	selector    labels.Selector

	// group has the role in the whole member. The groups of narrower scopes add a slash and the scope.
	// No role's name holds a slash, so no two roles or scopes share a group.
	group, selectorGroup string
}

// expandPreset spells a preset out as ordinary roles, and returns any other role as it is.
func expandPreset(role v1alpha1.RoleGrant) []v1alpha1.RoleGrant {
	delegator := v1alpha1.RoleGrant{ClusterRole: AuthDelegatorRole, ClusterWide: true}
	switch role.Preset {
	case "":
		return []v1alpha1.RoleGrant{role}
	case v1alpha1.PresetAuthDelegator:
		return []v1alpha1.RoleGrant{delegator}
	case v1alpha1.PresetExtensionAPIServer:
		return []v1alpha1.RoleGrant{delegator, {Role: AuthReaderRole, Namespaces: []string{metav1.NamespaceSystem}}}
	case v1alpha1.PresetAuditor:
		return []v1alpha1.RoleGrant{{ClusterWide: true, Rules: []v1alpha1.PolicyRule{{
			Verbs: []string{"get", "list"}, APIGroups: []string{rbacv1.GroupName}, Resources: []string{"clusterroles", "roles", "clusterrolebindings", "rolebindings"},
		}}}}
	case v1alpha1.PresetMetricsReader:
		return []v1alpha1.RoleGrant{{ClusterWide: true, Rules: []v1alpha1.PolicyRule{{Verbs: []string{"get"}, NonResourceURLs: []string{"/metrics"}}}}}
	}
	return nil
}

func newFleetRole(spec v1alpha1.RoleGrant, selector labels.Selector) *fleetRole {
	r := &fleetRole{clusterWide: spec.ClusterWide, namespaces: sets.New(spec.Namespaces...), selector: selector}
	switch {
	case spec.Role != "":
		r.id, r.ref = "role:"+spec.Role, Key{Kind: Role, Name: spec.Role}
	case len(spec.Rules) > 0:
		r.id = "rules:" + Digest(fmt.Appendf(nil, "%q", spec.Rules))
		for _, rule := range spec.Rules {
			r.rules = append(r.rules, rbacv1.PolicyRule(rule))
		}
	default:
		r.id, r.ref = "clusterrole:"+spec.ClusterRole, Key{Kind: ClusterRole, Name: spec.ClusterRole}
	}
	// A role's name can hold characters that a header would not carry.
	r.group = reservedPrefix + url.PathEscape(r.id)
	if selector != nil {
		// Strings always encode.
		text, _ := json.Marshal(spec.NamespaceSelector)
		r.selectorGroup = r.group + "/selector:" + Digest(text)
	}
	return r
}

// Digest returns a short hash, for a name or a status.
func Digest(content []byte) string {
	sum := sha256.Sum256(content)
	return fmt.Sprintf("%x", sum[:8])
}

// groupIn returns the group that has the role in one listed namespace.
func (r *fleetRole) groupIn(namespace string) string { return r.group + "/" + namespace }

// hasGroup reports whether a group is that of one of the listed namespaces.
func (r *fleetRole) hasGroup(group string) bool {
	role, namespace, _ := strings.Cut(group, "/")
	return role == r.group && r.namespaces.Has(namespace)
}
