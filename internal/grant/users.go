package grant

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// The bounds on the list of prefixed users in one member.
const (
	MaxUsers     = 5000
	MaxUserBytes = 512 << 10
	// MaxUserLength keeps one caller's name from pushing many others out.
	MaxUserLength = 1024
)

// UsersKey names the ClusterRole that lets the impersonator be the prefixed users who have come.
var UsersKey = Key{Kind: ClusterRole, Name: v1alpha1.ImpersonatorName + ":users"}

// Listable reports whether the list of users may hold a name.
func Listable(user string) bool {
	return strings.HasPrefix(user, UserPrefix) && len(user) <= MaxUserLength
}

// UsersRole returns that ClusterRole, with the listable users of its held rules and then the added
// ones. Past a bound the oldest go. No role is bound to these names, so none needs revoking.
func UsersRole(held []rbacv1.PolicyRule, added ...string) Object {
	var users []string
	for _, rule := range held {
		users = append(users, rule.ResourceNames...)
	}
	seen, size := sets.New[string](), 0
	users = slices.DeleteFunc(append(users, added...), func(user string) bool {
		if !Listable(user) || seen.Has(user) {
			return true
		}
		seen.Insert(user)
		size += len(user)
		return false
	})
	for len(users) > MaxUsers || size > MaxUserBytes {
		size, users = size-len(users[0]), users[1:]
	}
	return Object{Key: UsersKey, Rules: impersonate("users", users)}
}
