package grant

import (
	"cmp"
	"path"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// Kind is one of the four RBAC kinds. Roles sort before the bindings that refer to them.
type Kind uint8

// The RBAC kinds.
const (
	ClusterRole Kind = iota
	Role
	ClusterRoleBinding
	RoleBinding
)

// Kinds lists the RBAC kinds.
var Kinds = [...]Kind{ClusterRole, Role, ClusterRoleBinding, RoleBinding}

func (k Kind) String() string {
	return [...]string{"ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding"}[k]
}

// Resource returns the kind's name in an API path.
func (k Kind) Resource() string { return strings.ToLower(k.String()) + "s" }

// New returns an empty object of the kind.
func (k Kind) New() APIObject {
	return [...]APIObject{&rbacv1.ClusterRole{}, &rbacv1.Role{}, &rbacv1.ClusterRoleBinding{}, &rbacv1.RoleBinding{}}[k]
}

// Key names an RBAC object.
type Key struct {
	Kind            Kind
	Namespace, Name string
}

func (k Key) String() string { return k.Kind.String() + " " + path.Join(k.Namespace, k.Name) }

// OfImpersonator reports whether the name is that of one of the impersonator's roles or bindings.
func (k Key) OfImpersonator() bool {
	return k.Name == v1alpha1.ImpersonatorName || strings.HasPrefix(k.Name, v1alpha1.ImpersonatorName+":")
}

// Compare orders keys by kind, namespace and name.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Kind, other.Kind), cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.Name, other.Name))
}

// Object is the content of a role or a binding.
type Object struct {
	Key
	// FleetBinding is the FleetBinding that the object serves; empty for the impersonator's objects.
	FleetBinding string
	Rules        []rbacv1.PolicyRule
	RoleRef      rbacv1.RoleRef
	Subjects     []rbacv1.Subject
}

// Equal reports whether two objects have the same name and content.
func (o Object) Equal(other Object) bool {
	return o.Key == other.Key && o.FleetBinding == other.FleetBinding && o.RoleRef == other.RoleRef &&
		slices.Equal(o.Subjects, other.Subjects) && slices.EqualFunc(o.Rules, other.Rules, sameRule)
}

func sameRule(a, b rbacv1.PolicyRule) bool {
	return slices.Equal(a.Verbs, b.Verbs) && slices.Equal(a.APIGroups, b.APIGroups) && slices.Equal(a.Resources, b.Resources) &&
		slices.Equal(a.ResourceNames, b.ResourceNames) && slices.Equal(a.NonResourceURLs, b.NonResourceURLs)
}

// bind returns a binding to a role: in a namespace, or in the whole cluster if namespace is empty.
func bind(role Key, namespace, name, fleetBinding string, subjects []rbacv1.Subject) Object {
	key := Key{Kind: RoleBinding, Namespace: namespace, Name: name}
	if namespace == "" {
		key.Kind = ClusterRoleBinding
	}
	return Object{
		Key: key, FleetBinding: fleetBinding, Subjects: subjects,
		RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: role.Kind.String(), Name: role.Name},
	}
}

// APIObject is a Kubernetes object.
type APIObject interface {
	metav1.Object
	runtime.Object
}

// Render returns the Kubernetes object, marked as written by the given part of fleetauth.
func (o Object) Render(part string) APIObject {
	meta := metav1.ObjectMeta{
		Namespace: o.Namespace, Name: o.Name,
		Labels:      map[string]string{v1alpha1.ManagedBy: part},
		Annotations: map[string]string{v1alpha1.ManagedBy: part},
	}
	if o.FleetBinding != "" {
		meta.Labels[v1alpha1.LabelFleetBinding] = o.FleetBinding
	}
	if o.Namespace != "" {
		meta.Labels[v1alpha1.LabelNamespace], meta.Annotations[v1alpha1.LabelNamespace] = o.Namespace, o.Namespace
	}
	switch o.Kind {
	case ClusterRole:
		return &rbacv1.ClusterRole{ObjectMeta: meta, Rules: o.Rules}
	case Role:
		return &rbacv1.Role{ObjectMeta: meta, Rules: o.Rules}
	case ClusterRoleBinding:
		return &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: o.RoleRef, Subjects: o.Subjects}
	default:
		return &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: o.RoleRef, Subjects: o.Subjects}
	}
}

// Stored is an RBAC object as a server holds it.
type Stored struct {
	Object
	ResourceVersion string
	// Tampered says that the object has lost a mark, or takes part in aggregation, through which it
	// could gain rules or pass its own to other roles.
	Tampered bool
	// Terminating says that it is deleted, but held back by a finalizer.
	Terminating bool
}

// Matches reports whether the stored object needs no write to be the wanted one.
func (s Stored) Matches(wanted Object) bool { return !s.Tampered && s.Equal(wanted) }

// Read is the reverse of Render.
func Read(object APIObject, part string) Stored {
	s := Stored{ResourceVersion: object.GetResourceVersion(), Terminating: object.GetDeletionTimestamp() != nil}
	s.Namespace, s.Name = object.GetNamespace(), object.GetName()
	s.FleetBinding = object.GetLabels()[v1alpha1.LabelFleetBinding]
	switch typed := object.(type) {
	case *rbacv1.ClusterRole:
		s.Kind, s.Rules, s.Tampered = ClusterRole, typed.Rules, typed.AggregationRule != nil
	case *rbacv1.Role:
		s.Kind, s.Rules = Role, typed.Rules
	case *rbacv1.ClusterRoleBinding:
		s.Kind, s.RoleRef, s.Subjects = ClusterRoleBinding, typed.RoleRef, typed.Subjects
	case *rbacv1.RoleBinding:
		s.Kind, s.RoleRef, s.Subjects = RoleBinding, typed.RoleRef, typed.Subjects
	}
	for label := range object.GetLabels() {
		s.Tampered = s.Tampered || strings.Contains(label, "aggregate-to-")
	}
	for _, marks := range []map[string]string{object.GetLabels(), object.GetAnnotations()} {
		s.Tampered = s.Tampered || marks[v1alpha1.ManagedBy] != part || marks[v1alpha1.LabelNamespace] != s.Namespace
	}
	return s
}

// Owned reports whether an object in a member is the reconciler's to change or delete. The mark alone
// does not make it so: it must also have a name that the reconciler gives, and be no copy.
func Owned(object metav1.Object) bool {
	key := Key{Namespace: object.GetNamespace(), Name: object.GetName()}
	if key.Namespace == "" && key.OfImpersonator() {
		return true
	}
	return v1alpha1.WrittenBy(object, v1alpha1.ByReconciler) && (key.OfImpersonator() || strings.HasPrefix(key.Name, BindingGroupPrefix)) && !Copied(object)
}

// Copied reports whether an object bears the marks of one that was written in another namespace.
func Copied(object metav1.Object) bool {
	origin := cmp.Or(object.GetLabels()[v1alpha1.LabelNamespace], object.GetAnnotations()[v1alpha1.LabelNamespace])
	return origin != "" && origin != object.GetNamespace()
}
