package grant

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
)

// Write is one write: a creation, an update or a deletion.
type Write struct {
	Object
	Delete bool
	// ResourceVersion is the version to update or delete; empty for a creation.
	ResourceVersion string
	// CreateNamespace says that the object's namespace has to be created first.
	CreateNamespace bool
}

// Writes returns the writes that turn the held objects into the wanted ones, the deletions first.
// An object whose roleRef differs has two, since a roleRef cannot be updated.
func Writes(held map[Key]Stored, wanted map[Key]Object) []Write {
	var deletions, writes []Write
	for key, stored := range held {
		if want, keep := wanted[key]; !keep && !stored.spent() || keep && want.RoleRef != stored.RoleRef {
			deletions = append(deletions, Write{Object: stored.Object, Delete: true, ResourceVersion: stored.ResourceVersion})
		}
	}
	for key, want := range wanted {
		switch stored, exists := held[key]; {
		case !exists || want.RoleRef != stored.RoleRef:
			writes = append(writes, Write{Object: want})
		case !stored.Matches(want):
			writes = append(writes, Write{Object: want, ResourceVersion: stored.ResourceVersion})
		}
	}
	slices.SortFunc(deletions, func(a, b Write) int { return b.Compare(a.Key) })
	slices.SortFunc(writes, func(a, b Write) int { return a.Compare(b.Key) })
	return append(deletions, writes...)
}

// spent reports whether an object waits only for someone's finalizer, and gives nothing meanwhile.
func (s Stored) spent() bool { return s.Terminating && len(s.Subjects)+len(s.Rules) == 0 }

// Writes returns the writes that a member needs next. A binding that only changes its name stays
// until its successor exists, so that its subjects have no gap.
func (p Plan) Writes(held map[Key]Stored) []Write {
	type purpose struct {
		namespace, fleetBinding string
		role                    rbacv1.RoleRef
	}
	writes, successors := Writes(held, p.Objects), map[purpose][]rbacv1.Subject{}
	for i, c := range writes {
		if c.ResourceVersion != "" {
			continue
		}
		_, writes[i].CreateNamespace = slices.BinarySearch(p.NewNamespaces, c.Namespace)
		if _, taken := held[c.Key]; c.Kind == RoleBinding && !taken {
			successors[purpose{c.Namespace, c.FleetBinding, c.RoleRef}] = c.Subjects
		}
	}
	return slices.DeleteFunc(writes, func(c Write) bool {
		subjects, succeeded := successors[purpose{c.Namespace, c.FleetBinding, c.RoleRef}]
		return c.Delete && succeeded && slices.Equal(subjects, c.Subjects)
	})
}
