package grant

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// The limits on what one member's impersonator may be. They keep its ClusterRole well inside the
// size of an object that an API server stores.
const (
	MaxSubjects     = 10_000
	MaxSubjectBytes = 1 << 20
)

// Namespace is a namespace of a member.
type Namespace struct {
	Labels      labels.Set
	Terminating bool
}

// Inventory is what a member holds.
type Inventory struct {
	Namespaces map[string]Namespace
	// Ours are the RBAC objects that the reconciler wrote, and any with the impersonator's name.
	Ours map[Key]Stored
	// Others are the names of all other RBAC objects.
	Others sets.Set[Key]
}

// Problem keeps part of a FleetBinding from being applied.
type Problem struct {
	Reason, Message string
}

// Plan is the RBAC that a member should hold.
type Plan struct {
	// Objects are all that the reconciler should own there.
	Objects map[Key]Object
	// NewNamespaces must be created for the Roles of granted ServiceAccounts.
	NewNamespaces []string
	// Problems are listed by FleetBinding.
	Problems map[string][]Problem
	// OverLimit is set when the grants name too many subjects. The plan then removes but adds none.
	OverLimit error
}

// Plan works out a member's RBAC.
func (r Roster) Plan(inventory *Inventory) Plan {
	p := Plan{Objects: map[Key]Object{}, Problems: map[string][]Problem{}}
	subjects := r.sendable()
	if p.OverLimit = checkLimit(subjects); p.OverLimit != nil {
		held := sets.New[Subject]()
		for key, stored := range inventory.Ours {
			if key.Name == v1alpha1.ImpersonatorName {
				held.Insert(Impersonable(key.Namespace, stored.Rules)...)
			}
		}
		subjects = slices.DeleteFunc(subjects, func(s Subject) bool { return !held.Has(s) })
	}
	p.addImpersonator(r.Cluster, subjects, inventory)
	for _, b := range r.FleetBindings {
		planner := bindingPlanner{plan: &p, roster: r, inventory: inventory, binding: b}
		planner.addRoles()
	}
	return p
}

// sendable returns every user and group that the gateway can send to the cluster.
func (r Roster) sendable() []Subject {
	subjects := make([]Subject, 0, len(r.Entries)+1)
	anyGroup := false
	for _, entry := range r.Entries {
		if entry.Ignored == "" {
			subjects = append(subjects, entry.Subject)
			if name, is := strings.CutPrefix(entry.Binding, fleetBindingSource); is {
				subjects = append(subjects, Group(BindingGroupPrefix+name))
			}
			anyGroup = anyGroup || entry.Subject.IsGroup
		}
	}
	if anyGroup {
		subjects = append(subjects, User(GroupMember))
	}
	return sortedSubjects(subjects)
}

func checkLimit(subjects []Subject) error {
	size := 0
	for _, subject := range subjects {
		size += len(subject.Name)
	}
	if len(subjects) > MaxSubjects || size > MaxSubjectBytes {
		return fmt.Errorf("the grants name %d subjects in %d bytes, and the limit is %d in %d", len(subjects), size, MaxSubjects, MaxSubjectBytes)
	}
	return nil
}

func (p *Plan) addImpersonator(cluster Cluster, subjects []Subject, inventory *Inventory) {
	users := make([]string, 0, len(subjects))
	var groups []string
	accounts := map[string][]string{}
	for _, subject := range subjects {
		switch typed := subject.RBAC(); typed.Kind {
		case rbacv1.GroupKind:
			groups = append(groups, typed.Name)
		case rbacv1.UserKind:
			users = append(users, typed.Name)
		default:
			accounts[typed.Namespace] = append(accounts[typed.Namespace], typed.Name)
		}
	}
	add := func(kind Kind, namespace string, rules []rbacv1.PolicyRule) {
		role := Object{Key: Key{kind, namespace, v1alpha1.ImpersonatorName}, Rules: rules}
		binding := bind(role.Key, namespace, role.Name, "", []rbacv1.Subject{cluster.Impersonator.RBAC()})
		p.Objects[role.Key], p.Objects[binding.Key] = role, binding
	}
	add(ClusterRole, "", slices.Concat(impersonate("users", users), impersonate("groups", groups), []rbacv1.PolicyRule{{
		Verbs: []string{"impersonate"}, APIGroups: []string{authenticationv1.GroupName}, Resources: []string{"userextras/" + CallerExtra},
	}}))
	// A ClusterRole would open an account's name in every namespace.
	for _, name := range slices.Sorted(maps.Keys(accounts)) {
		namespace, exists := inventory.Namespaces[name]
		if !exists {
			p.NewNamespaces = append(p.NewNamespaces, name)
		}
		if !namespace.Terminating {
			add(Role, name, impersonate("serviceaccounts", accounts[name]))
		}
	}
}

// impersonate returns no rule for no names, because a rule without names would mean everyone.
func impersonate(resource string, names []string) []rbacv1.PolicyRule {
	if len(names) == 0 {
		return nil
	}
	return []rbacv1.PolicyRule{{Verbs: []string{"impersonate"}, APIGroups: []string{""}, Resources: []string{resource}, ResourceNames: names}}
}

// Impersonable returns the subjects that rules, held in a namespace, allow by name to impersonate.
func Impersonable(namespace string, rules []rbacv1.PolicyRule) []Subject {
	var subjects []Subject
	for _, rule := range rules {
		if !slices.Contains(rule.Verbs, "impersonate") {
			continue
		}
		for _, resource := range rule.Resources {
			kind, known := subjectKinds[resource]
			if !known {
				continue
			}
			for _, name := range rule.ResourceNames {
				subjects = append(subjects, subjectOf(kind, namespace, name))
			}
		}
	}
	return subjects
}

var subjectKinds = map[string]string{"users": rbacv1.UserKind, "groups": rbacv1.GroupKind, "serviceaccounts": rbacv1.ServiceAccountKind}
