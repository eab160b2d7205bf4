// Package grant decides who may enter which member, as whom, and what RBAC each member needs for it.
//
// What must stay true: a caller has in a member only what the present grants give, and the
// impersonator can be nobody who has more. Both halves are read from one Table, by the gateway, the
// reconciler and the plugin, so they cannot disagree.
//
// Four rules keep that safe. A FleetBinding's subjects are never sent by their own names, and each of
// its roles is bound to a group that is named after the role and its scope: a stale binding then names
// a group that nobody is sent with. A rule on `*` in `*` is no grant, or the hub's controllers and
// admins would become identities of every member. Reserved subjects are never sent, because their
// names carry power in a member that no grant gave. And no rule on users, groups or ServiceAccounts is
// written without resourceNames, because that would mean everyone.
//
// The package is pure: it has no client and no clock, and its results are sorted.
package grant
