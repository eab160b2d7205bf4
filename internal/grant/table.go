package grant

import (
	"maps"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// Table holds the hub's grants, arranged so that a change costs only what it touches and a
// decision only the caller's own subjects. It is not safe for concurrent changes.
type Table struct {
	operator Subject

	roles      map[string]clusterVerbs
	bindings   map[string]*binding
	byRole     map[string]sets.Set[*binding]
	rbacGrants map[scope]map[Subject][]boundVerbs

	fleetBindings map[string]*FleetBinding
	bySubject     map[Subject][]*FleetBinding
	// revoked holds the AccessRequests whose FleetBindings give nothing.
	revoked sets.Set[types.UID]

	locks  map[string]*Lock
	locked map[Subject][]*Lock
}

type binding struct {
	source   string
	role     string
	subjects []Subject
}

// boundVerbs is what one binding gives one subject in one scope.
type boundVerbs struct {
	binding *binding
	verbs   Verbs
}

// Reach is the set of clusters that a change to the table may affect.
type Reach struct {
	All       bool
	Names     []string
	Selectors []labels.Selector
}

// Empty reports whether no cluster is affected.
func (r Reach) Empty() bool { return !r.All && len(r.Names) == 0 && len(r.Selectors) == 0 }

// NewTable returns an empty table for an operator that is installed in the given namespace.
func NewTable(operatorNamespace string) *Table {
	return &Table{
		operator:      User(serviceaccount.MakeUsername(operatorNamespace, v1alpha1.OperatorAccount)),
		roles:         map[string]clusterVerbs{},
		bindings:      map[string]*binding{},
		byRole:        map[string]sets.Set[*binding]{},
		rbacGrants:    map[scope]map[Subject][]boundVerbs{},
		fleetBindings: map[string]*FleetBinding{},
		bySubject:     map[Subject][]*FleetBinding{},
		revoked:       sets.New[types.UID](),
		locks:         map[string]*Lock{},
		locked:        map[Subject][]*Lock{},
	}
}

// SetRole adds or replaces a ClusterRole.
func (t *Table) SetRole(role *rbacv1.ClusterRole) Reach {
	return t.replaceRole(role.Name, clusterVerbsOf(role))
}

// DeleteRole removes a ClusterRole.
func (t *Table) DeleteRole(name string) Reach { return t.replaceRole(name, nil) }

func (t *Table) replaceRole(name string, next clusterVerbs) Reach {
	var reach Reach
	previous := t.roles[name]
	if maps.Equal(previous, next) {
		return reach
	}
	closed, opened := previous.without(next), next.without(previous)
	for b := range t.byRole[name] {
		t.unlink(b, closed, &reach)
		t.link(b, opened, &reach)
	}
	if len(next) == 0 {
		delete(t.roles, name)
	} else {
		t.roles[name] = next
	}
	return reach
}

func (d clusterVerbs) without(other clusterVerbs) clusterVerbs {
	rest := maps.Clone(d)
	maps.DeleteFunc(rest, func(where scope, verbs Verbs) bool { return other[where] == verbs })
	return rest
}

// SetBinding adds or replaces a ClusterRoleBinding. One that the operator wrote for a FleetBinding
// counts for nothing: the FleetBinding itself is the grant, so that its end needs no leader.
func (t *Table) SetBinding(object *rbacv1.ClusterRoleBinding) Reach {
	if v1alpha1.WrittenBy(object, v1alpha1.ByFleetBinding) {
		return t.DeleteBinding(object.Name)
	}
	next := &binding{source: "ClusterRoleBinding/" + object.Name, role: object.RoleRef.Name}
	for _, subject := range object.Subjects {
		next.subjects = append(next.subjects, subjectOf(subject.Kind, subject.Namespace, subject.Name))
	}
	next.subjects = sortedSubjects(next.subjects)
	if old := t.bindings[object.Name]; old != nil && old.role == next.role && slices.Equal(old.subjects, next.subjects) {
		return Reach{}
	}
	reach := t.DeleteBinding(object.Name)
	t.bindings[object.Name] = next
	if t.byRole[next.role] == nil {
		t.byRole[next.role] = sets.New[*binding]()
	}
	t.byRole[next.role].Insert(next)
	t.link(next, t.roles[next.role], &reach)
	return reach
}

// DeleteBinding removes a ClusterRoleBinding.
func (t *Table) DeleteBinding(name string) Reach {
	var reach Reach
	old := t.bindings[name]
	if old == nil {
		return reach
	}
	t.unlink(old, t.roles[old.role], &reach)
	delete(t.bindings, name)
	if t.byRole[old.role].Delete(old).Len() == 0 {
		delete(t.byRole, old.role)
	}
	return reach
}

func (t *Table) link(b *binding, opened clusterVerbs, reach *Reach) {
	for where, verbs := range opened {
		reach.addScope(where)
		for _, subject := range b.subjects {
			if t.rbacGrants[where] == nil {
				t.rbacGrants[where] = map[Subject][]boundVerbs{}
			}
			t.rbacGrants[where][subject] = append(t.rbacGrants[where][subject], boundVerbs{b, verbs})
		}
	}
}

func (t *Table) unlink(b *binding, closed clusterVerbs, reach *Reach) {
	for where := range closed {
		reach.addScope(where)
		for _, subject := range b.subjects {
			removeFrom(t.rbacGrants[where], subject, func(h boundVerbs) bool { return h.binding == b })
		}
		if len(t.rbacGrants[where]) == 0 {
			delete(t.rbacGrants, where)
		}
	}
}

func (r *Reach) addScope(where scope) {
	if where.all {
		r.All = true
	} else {
		r.Names = append(r.Names, where.cluster)
	}
}

// SetFleetBinding adds or replaces a FleetBinding. One that is being deleted gives nothing.
func (t *Table) SetFleetBinding(object *v1alpha1.FleetBinding) Reach {
	if !object.DeletionTimestamp.IsZero() {
		return t.DeleteFleetBinding(object.Name)
	}
	next := ParseFleetBinding(object)
	if old := t.fleetBindings[object.Name]; old != nil && old.Version == next.Version {
		return Reach{}
	}
	reach := t.DeleteFleetBinding(object.Name)
	t.fleetBindings[object.Name] = next
	for _, subject := range next.hubSubjects() {
		t.bySubject[subject] = append(t.bySubject[subject], next)
	}
	next.addTo(&reach)
	return reach
}

// DeleteFleetBinding removes a FleetBinding.
func (t *Table) DeleteFleetBinding(name string) Reach {
	var reach Reach
	old := t.fleetBindings[name]
	if old == nil {
		return reach
	}
	delete(t.fleetBindings, name)
	for _, subject := range old.hubSubjects() {
		removeFrom(t.bySubject, subject, func(b *FleetBinding) bool { return b == old })
	}
	old.addTo(&reach)
	return reach
}

// applies reports whether a FleetBinding gives anything on a cluster now.
func (t *Table) applies(b *FleetBinding, cluster Cluster, now time.Time) bool {
	return b.Live(now) && b.Reaches(cluster) && !t.revoked.Has(b.requestUID)
}

// FleetBindingsOn returns the names of the FleetBindings that reach or skip any of the clusters.
func (t *Table) FleetBindingsOn(clusters ...Cluster) []string {
	var names []string
	for name, b := range t.fleetBindings {
		if slices.ContainsFunc(clusters, b.matches) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func removeFrom[T boundVerbs | *FleetBinding | *Lock](lists map[Subject][]T, subject Subject, matches func(T) bool) {
	if rest := slices.DeleteFunc(lists[subject], matches); len(rest) > 0 {
		lists[subject] = rest
	} else {
		delete(lists, subject)
	}
}
