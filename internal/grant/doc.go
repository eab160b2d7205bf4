// Package grant decides who may enter which member, as whom, and what RBAC each member needs for it.
//
// What must stay true: a caller is in a member only what a grant names, and the impersonator can be
// nothing else. Both halves are read from one Table, by the gateway, the reconciler and the plugin,
// so they cannot disagree.
//
// Three rules keep that safe. A rule on `*` in `*` is no grant, or the hub's controllers and admins
// would become identities of every member. Reserved subjects are never sent, because their names
// carry power in a member that no grant gave. And no rule on users, groups or ServiceAccounts is
// written without resourceNames, because that would mean everyone.
//
// The package is pure: it has no client and no clock, and its results are sorted.
package grant
