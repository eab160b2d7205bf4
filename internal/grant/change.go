package grant

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
)

// Change is one write: a creation, an update or a deletion.
type Change struct {
	Object
	Delete bool
	// ResourceVersion is the version to update or delete; empty for a creation.
	ResourceVersion string
	// CreateNamespace says that the object's namespace has to be created first.
	CreateNamespace bool
}

// Changes returns the writes that turn the held objects into the wanted ones, the deletions first.
// An object whose roleRef differs has two, since a roleRef cannot be updated.
func Changes(held map[Key]Stored, wanted map[Key]Object) []Change {
	var deletions, writes []Change
	for key, stored := range held {
		if want, keep := wanted[key]; !keep && !stored.spent() || keep && want.RoleRef != stored.RoleRef {
			deletions = append(deletions, Change{Object: stored.Object, Delete: true, ResourceVersion: stored.ResourceVersion})
		}
	}
	for key, want := range wanted {
		switch stored, exists := held[key]; {
		case !exists || want.RoleRef != stored.RoleRef:
			writes = append(writes, Change{Object: want})
		case !stored.Matches(want):
			writes = append(writes, Change{Object: want, ResourceVersion: stored.ResourceVersion})
		}
	}
	slices.SortFunc(deletions, func(a, b Change) int { return b.Compare(a.Key) })
	slices.SortFunc(writes, func(a, b Change) int { return a.Compare(b.Key) })
	return append(deletions, writes...)
}

// spent reports whether an object waits only for someone's finalizer, and gives nothing meanwhile.
func (s Stored) spent() bool { return s.Terminating && len(s.Subjects)+len(s.Rules) == 0 }

// Changes returns the writes that a member needs next. A binding that only changes its name stays
// until its successor exists, so that its subjects have no gap.
func (p Plan) Changes(held map[Key]Stored) []Change {
	type purpose struct {
		namespace, fleetBinding string
		role                    rbacv1.RoleRef
	}
	changes, successors := Changes(held, p.Objects), map[purpose][]rbacv1.Subject{}
	for i, c := range changes {
		if c.ResourceVersion != "" {
			continue
		}
		_, changes[i].CreateNamespace = slices.BinarySearch(p.NewNamespaces, c.Namespace)
		if _, taken := held[c.Key]; c.Kind == RoleBinding && !taken {
			successors[purpose{c.Namespace, c.FleetBinding, c.RoleRef}] = c.Subjects
		}
	}
	return slices.DeleteFunc(changes, func(c Change) bool {
		subjects, succeeded := successors[purpose{c.Namespace, c.FleetBinding, c.RoleRef}]
		return c.Delete && succeeded && slices.Equal(subjects, c.Subjects)
	})
}
