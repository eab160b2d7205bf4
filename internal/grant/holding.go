package grant

import (
	"cmp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// Origin says how a subject comes by a role in a member.
type Origin string

// The origins.
const (
	// FromHub is a hub identity, which a grant lets through the gateway.
	FromHub Origin = "Hub"
	// FromMember is a member's own identity, which a Member FleetBinding names.
	FromMember Origin = "Member"
	// FromForeign is one of the gateway's names, in a binding that someone made in the member.
	FromForeign Origin = "Foreign"
)

// Holding is one role that a member really binds, and who holds it by way of fleetauth.
type Holding struct {
	// Entry has only a subject for a foreign binding.
	Entry
	Origin Origin
	// Via is the member's binding, and Role what that refers to.
	Via, Role Key
	Rules     []rbacv1.PolicyRule
	// Ours says that the operator wrote the binding.
	Ours bool
	// Everyone says that the role is bound to all who log in to the member.
	Everyone bool
}

// ForeignSubject reports whether a subject is a name that only the gateway sends.
func ForeignSubject(subject rbacv1.Subject) bool {
	return subject.Kind != rbacv1.ServiceAccountKind && strings.HasPrefix(subject.Name, reservedPrefix)
}

// Holdings joins the grants on a cluster with all the RBAC objects that the member really has.
func (r ClusterGrants) Holdings(objects []APIObject) (holdings []Holding) {
	rules, seenAs := map[Key][]rbacv1.PolicyRule{}, map[Subject][]Entry{}
	type place struct {
		fleetBinding, namespace string
		subject                 rbacv1.Subject
	}
	written := sets.New[place]()
	for _, object := range objects {
		stored := Read(object, v1alpha1.ByReconciler)
		if rules[stored.Key] = stored.Rules; Owned(object) {
			for _, bound := range stored.Subjects {
				written.Insert(place{stored.FleetBinding, stored.Namespace, bound})
			}
		}
	}
	for _, entry := range r.Entries {
		for _, name := range entry.sentNames() {
			seenAs[name] = append(seenAs[name], entry)
		}
	}
	for _, object := range objects {
		binding, ours := Read(object, v1alpha1.ByReconciler), Owned(object)
		h := Holding{Ours: ours, Via: binding.Key, Role: Key{Kind: ClusterRole, Name: binding.RoleRef.Name}}
		if binding.RoleRef.Kind == Role.String() {
			h.Role = Key{Role, binding.Namespace, binding.RoleRef.Name}
		}
		h.Rules = rules[h.Role]
		add := func(origin Origin, entry Entry) {
			h.Origin, h.Entry = origin, entry
			holdings = append(holdings, h)
		}
		for _, bound := range binding.Subjects {
			// A RoleBinding may leave out the namespace of a ServiceAccount in its own.
			subject := subjectOf(bound.Kind, cmp.Or(bound.Namespace, binding.Namespace), bound.Name)
			h.Everyone = subject == Group(user.AllAuthenticated)
			for _, entry := range seenAs[subject] {
				// FleetBindings with one role and scope share a group. Another's binding counts only where an entry lacks its own.
				if b := entry.FleetBinding; !ours || b == nil || b.Name == binding.FleetBinding || !written.Has(place{b.Name, binding.Namespace, bound}) {
					add(FromHub, entry)
				}
			}
			switch {
			case ForeignSubject(bound) && !ours:
				add(FromForeign, Entry{Subject: subject})
			case !ForeignSubject(bound) && ours && binding.FleetBinding != "":
				add(FromMember, r.memberEntry(binding.FleetBinding, subject))
			}
		}
	}
	return holdings
}

// memberEntry names the FleetBinding even if that has ended: its binding counts for as long as the member has it.
func (r ClusterGrants) memberEntry(fleetBinding string, subject Subject) Entry {
	if at := slices.IndexFunc(r.FleetBindings, func(b *FleetBinding) bool { return b.Name == fleetBinding }); at >= 0 {
		return r.FleetBindings[at].entry(subject)
	}
	return Entry{Subject: subject, Verbs: AllVerbs, Binding: fleetBindingSource + fleetBinding}
}

// sentNames returns the user and the groups that a member sees because of an entry.
func (e Entry) sentNames() []Subject {
	if e.Ignored != "" {
		return nil
	}
	names := []Subject{Group(user.AllAuthenticated)}
	groups := e.Subject.builtInGroups()
	if b := e.FleetBinding; b == nil {
		names = append(names, e.Subject)
	} else {
		groups = slices.Clone(b.groups)
		for _, role := range b.inNamespaces {
			for namespace := range role.namespaces {
				groups = append(groups, role.groupIn(namespace))
			}
		}
	}
	for _, group := range groups {
		names = append(names, Group(group))
	}
	return sortedSubjects(names)
}
