package grant

import (
	"errors"
	"fmt"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

const (
	// BindingGroupPrefix and a FleetBinding's name make the group to which members bind its roles.
	BindingGroupPrefix = "fleetauth:binding:"
	// HubGrantPrefix and a FleetBinding's name make the name of its ClusterRole and binding on the hub.
	HubGrantPrefix = "fleetauth:grant:"

	fleetBindingSource = "FleetBinding/"
)

// Revision identifies one spec of one FleetBinding.
type Revision struct {
	UID        types.UID
	Generation int64
}

// FleetBinding is a parsed FleetBinding. It does not change.
type FleetBinding struct {
	Name     string
	Revision Revision
	// ExpiresAt is zero if the binding does not expire.
	ExpiresAt time.Time
	// Invalid says which selectors cannot be parsed. Each of those matches nothing.
	Invalid error

	source, group string
	fromHub       bool
	subjects      []Subject
	roles         []fleetRole

	all      bool
	names    sets.Set[string]
	selector labels.Selector
}

type fleetRole struct {
	v1alpha1.RoleGrant
	selector labels.Selector
}

// ParseFleetBinding reads a FleetBinding object, which must not be changed afterwards.
func ParseFleetBinding(object *v1alpha1.FleetBinding) *FleetBinding {
	spec := &object.Spec
	b := &FleetBinding{
		Name:     object.Name,
		Revision: Revision{object.UID, object.Generation},
		source:   fleetBindingSource + object.Name,
		group:    BindingGroupPrefix + object.Name,
		fromHub:  spec.SubjectsFrom != v1alpha1.SubjectsFromMember,
		all:      spec.AllClusters,
		names:    sets.New(spec.ClusterNames...),
	}
	if spec.ExpiresAt != nil {
		// The zero time stands for no expiry, so an expiry that early must not be read as one.
		b.ExpiresAt = time.Unix(max(spec.ExpiresAt.Unix(), 0), 0)
	}
	b.selector = b.parseSelector("clusterSelector", spec.ClusterSelector)
	for _, subject := range spec.Subjects {
		b.subjects = append(b.subjects, subjectOf(subject.Kind, subject.Namespace, subject.Name))
	}
	b.subjects = sortedSubjects(b.subjects)
	for i, role := range spec.Roles {
		field := fmt.Sprintf("roles[%d].namespaceSelector", i)
		b.roles = append(b.roles, fleetRole{role, b.parseSelector(field, role.NamespaceSelector)})
	}
	return b
}

// parseSelector returns nil for a selector that is absent, empty or invalid.
func (b *FleetBinding) parseSelector(field string, spec *metav1.LabelSelector) labels.Selector {
	if spec == nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(spec)
	if err == nil && selector.Empty() {
		err = errors.New("it is empty")
	}
	if err != nil {
		b.Invalid = errors.Join(b.Invalid, fmt.Errorf("%s matches nothing: %w", field, err))
		return nil
	}
	return selector
}

// Live reports whether the binding has not expired.
func (b *FleetBinding) Live(now time.Time) bool {
	return b.ExpiresAt.IsZero() || now.Before(b.ExpiresAt)
}

// Reaches reports whether the binding picks a cluster.
func (b *FleetBinding) Reaches(cluster Cluster) bool {
	return b.all || b.names.Has(cluster.Name) || b.selector != nil && b.selector.Matches(cluster.Labels)
}

func (b *FleetBinding) hubSubjects() []Subject {
	if !b.fromHub {
		return nil
	}
	return b.subjects
}

func (b *FleetBinding) addTo(reach *Reach) {
	reach.All = reach.All || b.all
	reach.Names = append(reach.Names, b.names.UnsortedList()...)
	if b.selector != nil {
		reach.Selectors = append(reach.Selectors, b.selector)
	}
}

// HubGrant returns the ClusterRole and ClusterRoleBinding that let a FleetBinding's subjects past
// the hub's own authorizer, given the clusters that it reaches. It returns none if none are needed.
func (t *Table) HubGrant(b *FleetBinding, reached []string, now time.Time) []Object {
	var subjects []rbacv1.Subject
	for _, subject := range b.hubSubjects() {
		if t.reserved(subject, Cluster{}) == "" {
			subjects = append(subjects, subject.RBAC())
		}
	}
	if len(subjects) == 0 || !b.Live(now) || !b.all && len(reached) == 0 {
		return nil
	}
	rule := rbacv1.PolicyRule{APIGroups: []string{proxyv1.Group}, Resources: []string{proxyv1.ProxyResource}, Verbs: AllVerbs.Names()}
	if !b.all {
		rule.ResourceNames = sets.List(sets.New(reached...))
	}
	role := Object{Key: Key{Kind: ClusterRole, Name: HubGrantPrefix + b.Name}, FleetBinding: b.Name, Rules: []rbacv1.PolicyRule{rule}}
	return []Object{role, bind(role.Key, "", role.Name, b.Name, subjects)}
}

// Earliest returns the earlier of two times, where the zero time means never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
