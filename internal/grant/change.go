package grant

import (
	"cmp"
	"slices"
)

// Change is one write: a creation, an update or a deletion.
type Change struct {
	Object
	Delete bool
	// ResourceVersion is the version to update or delete; empty for a creation.
	ResourceVersion string
}

// Changes returns the writes that turn the held objects into the wanted ones. Access is withdrawn
// before any is given, and the impersonator never waits behind a FleetBinding's many bindings.
func Changes(held map[Key]Stored, wanted map[Key]Object) []Change {
	var deletions, writes []Change
	for key, stored := range held {
		// A roleRef cannot be updated.
		if want, keep := wanted[key]; !keep || want.RoleRef != stored.RoleRef {
			deletions = append(deletions, Change{stored.Object, true, stored.ResourceVersion})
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
	slices.SortFunc(writes, func(a, b Change) int { return cmp.Or(cmp.Compare(a.stage(), b.stage()), a.Compare(b.Key)) })
	return append(deletions, writes...)
}

// stage puts updates before creations, because an update may take a subject out of a binding.
func (c Change) stage() int {
	switch {
	case c.OfImpersonator():
		return 0
	case c.ResourceVersion != "":
		return 1
	}
	return 2
}
