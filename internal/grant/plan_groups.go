package grant

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

const (
	// The FleetBindings' groups fill the impersonator's ClusterRole, and then further ones.
	groupRoles      = 32
	groupsPerRole   = 3200
	groupBytesLimit = 256 << 10

	// unboundMark, in a rule of the impersonator's, says that no role is bound to the rule's groups that
	// begin with BindingGroupPrefix. A member can hold objects in the format that bound roles to them,
	// and those may be stale. No request is sent with the mark itself.
	unboundMark = "fleetauth:format:2"
)

func groupsKey(i int) Key {
	if i == 0 {
		return Key{Kind: ClusterRole, Name: v1alpha1.ImpersonatorName}
	}
	return Key{Kind: ClusterRole, Name: fmt.Sprintf("%s:groups-%d", v1alpha1.ImpersonatorName, i)}
}

// groupList is the FleetBindings' part of one of the impersonator's ClusterRoles.
type groupList struct {
	names []string
	size  int
}

func (l *groupList) add(group string) (fits bool) {
	if fits = len(l.names) < groupsPerRole && l.size+len(group) <= groupBytesLimit; fits {
		l.names, l.size = append(l.names, group), l.size+len(group)
	}
	return fits
}

// spreadGroups returns the FleetBindings' groups for each of the impersonator's ClusterRoles. A group
// stays in the role that holds it: on its way to another it would be in neither.
func (p *Plan) spreadGroups(byBinding map[string][]string, inventory *Inventory) [][]string {
	if len(byBinding) == 0 {
		return nil
	}
	unplaced := sets.New[string]()
	for _, groups := range byBinding {
		unplaced.Insert(groups...)
	}
	var lists [groupRoles]groupList
	for i := range lists {
		for _, held := range Impersonable("", inventory.Ours[groupsKey(i)].Rules) {
			if held.IsGroup && unplaced.Has(held.Name) && lists[i].add(held.Name) {
				unplaced.Delete(held.Name)
			}
		}
	}
	if len(unplaced) > 0 {
		unplaced = unplaced.Difference(boundBindingGroups(inventory))
	}
	next := 0
	for _, name := range slices.Sorted(maps.Keys(byBinding)) {
		for _, group := range byBinding[name] {
			for unplaced.Has(group) && next < groupRoles {
				if lists[next].add(group) {
					unplaced.Delete(group)
				} else {
					next++
				}
			}
			if unplaced.Has(group) {
				p.report(name, v1alpha1.ReasonTooManyGroups, "the FleetBindings on this cluster list too many pairs of a role and a namespace; use namespaceSelector")
				break
			}
		}
	}
	parts := make([][]string, groupRoles)
	for i, list := range lists {
		if len(list.names) > 0 {
			parts[i] = sorted(append(list.names, unboundMark))
		}
	}
	return parts
}

// boundBindingGroups returns the groups with BindingGroupPrefix that a binding of ours still names.
func boundBindingGroups(inventory *Inventory) sets.Set[string] {
	bound := sets.New[string]()
	for _, stored := range inventory.Ours {
		for _, subject := range stored.Subjects {
			if strings.HasPrefix(subject.Name, BindingGroupPrefix) {
				bound.Insert(subject.Name)
			}
		}
	}
	return bound
}
