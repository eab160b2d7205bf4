package grant

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// presetRoles spells a preset out as ordinary roles.
func presetRoles(preset v1alpha1.Preset) []v1alpha1.RoleGrant {
	delegator := v1alpha1.RoleGrant{ClusterRole: AuthDelegatorRole, ClusterWide: true}
	switch preset {
	case v1alpha1.PresetAuthDelegator:
		return []v1alpha1.RoleGrant{delegator}
	case v1alpha1.PresetExtensionAPIServer:
		return []v1alpha1.RoleGrant{delegator, {Role: AuthReaderRole, Namespaces: []string{metav1.NamespaceSystem}}}
	case v1alpha1.PresetMetricsReader:
		return []v1alpha1.RoleGrant{{ClusterWide: true, Rules: []v1alpha1.PolicyRule{{Verbs: []string{"get"}, NonResourceURLs: []string{"/metrics"}}}}}
	}
	return nil
}

// ExceededIn reports whether a member binds the FleetBinding's group to more than its spec calls for.
func (b *FleetBinding) ExceededIn(cluster Cluster, inventory *Inventory) bool {
	plan := Roster{Cluster: cluster, FleetBindings: []*FleetBinding{b}}.Plan(inventory)
	for key, stored := range inventory.Ours {
		if plan.Objects[key].RoleRef != stored.RoleRef && slices.Contains(stored.Subjects, Group(b.group).RBAC()) {
			return true
		}
	}
	return false
}

// KeepsRolesOf reports whether the FleetBinding still has every role of an earlier one of its name.
// With none to compare, only one that was never edited has.
func (b *FleetBinding) KeepsRolesOf(earlier *FleetBinding) bool {
	if earlier == nil {
		return b.Revision.Generation == 1
	}
	return !slices.ContainsFunc(earlier.roles, func(old fleetRole) bool {
		return !slices.ContainsFunc(b.roles, func(role fleetRole) bool { return reflect.DeepEqual(role.RoleGrant, old.RoleGrant) })
	})
}

// bindingPlanner adds one FleetBinding's roles and bindings to a plan.
type bindingPlanner struct {
	plan      *Plan
	roster    Roster
	inventory *Inventory
	binding   *FleetBinding
	subjects  []rbacv1.Subject
}

func (p *bindingPlanner) addRoles() {
	if p.chooseSubjects(); len(p.subjects) == 0 {
		return
	}
	for _, role := range p.binding.roles {
		if role.Preset == "" {
			p.addRole(role)
		}
		for _, part := range presetRoles(role.Preset) {
			p.addRole(fleetRole{RoleGrant: part})
		}
	}
}

func (p *bindingPlanner) chooseSubjects() {
	if p.binding.fromHub {
		p.subjects = []rbacv1.Subject{Group(p.binding.group).RBAC()}
		for _, entry := range p.roster.Entries {
			if entry.Ignored != "" && entry.Binding == p.binding.source {
				p.ignore(entry.Subject, entry.Ignored)
			}
		}
		return
	}
	for _, subject := range p.binding.subjects {
		if impersonator := p.roster.Cluster.Impersonator; subject == impersonator || subject.IsGroup && accountNamespace(subject) == accountNamespace(impersonator) {
			p.ignore(subject, "the impersonator may hold no other right")
		} else {
			p.subjects = append(p.subjects, subject.RBAC())
		}
	}
}

// addRole puts the role's name, or a digest of its rules, into each binding's name. A changed role
// is then a new binding, and no binding ever refers to rules that were meant for another scope.
func (p *bindingPlanner) addRole(role fleetRole) {
	target, name := Key{Kind: ClusterRole, Name: role.ClusterRole}, p.binding.group+":clusterrole:"+role.ClusterRole
	switch {
	case role.Role != "":
		target, name = Key{Kind: Role, Name: role.Role}, p.binding.group+":role:"+role.Role
	case len(role.Rules) > 0:
		digest := sha256.Sum256(fmt.Appendf(nil, "%q", role.Rules))
		name = fmt.Sprintf("%s:rules:%x", p.binding.group, digest[:8])
		target.Name = name
		own := Object{Key: target, FleetBinding: p.binding.Name}
		for _, rule := range role.Rules {
			own.Rules = append(own.Rules, rbacv1.PolicyRule(rule))
		}
		if !p.add(own) {
			return
		}
	}
	for _, namespace := range p.scopes(role) {
		if target.Kind == Role {
			target.Namespace = namespace
		}
		if _, ours := p.inventory.Ours[target]; len(role.Rules) == 0 && !ours && !p.inventory.Others.Has(target) {
			p.report(v1alpha1.ReasonRoleNotFound, fmt.Sprintf("%s does not exist; create it in the member, or correct the name", target))
		}
		p.add(bind(target, namespace, name, p.binding.Name, p.subjects))
	}
}

// scopes returns the namespaces in which to bind a role; "" stands for the whole cluster.
func (p *bindingPlanner) scopes(role fleetRole) []string {
	if role.ClusterWide {
		return []string{""}
	}
	picked := sets.New[string]()
	for _, name := range role.Namespaces {
		if namespace, exists := p.inventory.Namespaces[name]; exists && !namespace.Terminating {
			picked.Insert(name)
		} else {
			p.report(v1alpha1.ReasonNamespaceNotFound, fmt.Sprintf("namespace %q does not exist; it is bound when it appears", name))
		}
	}
	if role.selector != nil {
		// Whoever may edit one of these namespaces can mint a token that is as good as an admin's.
		guarded := []string{
			metav1.NamespaceSystem, accountNamespace(p.roster.operator),
			accountNamespace(p.roster.Cluster.Manager), accountNamespace(p.roster.Cluster.Impersonator),
		}
		for name, namespace := range p.inventory.Namespaces {
			if !namespace.Terminating && !slices.Contains(guarded, name) && role.selector.Matches(namespace.Labels) {
				picked.Insert(name)
			}
		}
	}
	return sets.List(picked)
}

func (p *bindingPlanner) add(object Object) bool {
	if p.inventory.Others.Has(object.Key) {
		p.report(v1alpha1.ReasonNameConflict, fmt.Sprintf("%s belongs to someone else and is left alone; delete it, or rename the FleetBinding", object.Key))
		return false
	}
	p.plan.Objects[object.Key] = object
	return true
}

func (p *bindingPlanner) ignore(subject Subject, why string) {
	kind, name := subject.Describe()
	p.report(v1alpha1.ReasonSubjectIgnored, fmt.Sprintf("%s %q is ignored: %s", kind, name, why))
}

func (p *bindingPlanner) report(reason, message string) {
	problems, problem := p.plan.Problems[p.binding.Name], Problem{reason, message}
	if len(problems) < v1alpha1.MaxFailures && !slices.Contains(problems, problem) {
		p.plan.Problems[p.binding.Name] = append(problems, problem)
	}
}
