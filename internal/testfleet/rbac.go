package testfleet

import (
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
)

// User returns a user as a subject.
func User(name string) rbacv1.Subject { return rbacv1.Subject{Kind: rbacv1.UserKind, Name: name} }

// Group returns a group as a subject.
func Group(name string) rbacv1.Subject { return rbacv1.Subject{Kind: rbacv1.GroupKind, Name: name} }

// Account returns a ServiceAccount as a subject.
func Account(namespace, name string) rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name}
}

// ProxyRule returns the rule of a grant on some clusters, or on all if none is named.
func ProxyRule(verb string, clusters ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{proxyv1.Group}, Resources: []string{proxyv1.ProxyResource}, Verbs: []string{verb}, ResourceNames: clusters}
}

// Binding returns a ClusterRoleBinding.
func Binding(name, role string, subjects ...rbacv1.Subject) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Subjects: subjects,
		RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
	}
}
