// Package gateway serves proxy.fleetauth.io: it carries callers' requests to members.
//
// What must stay true: a request reaches a member only if the grant index and then the hub allow it,
// only at the member that they allowed, only as an identity that a grant names, and with nothing of
// the caller's credentials. It stays open only while all of that holds.
//
// The index is asked first, so that no cached answer of the hub's delays a grant or a revocation. A
// path is never cleaned: the hub has authorized it as it came, so a doubtful one is refused.
package gateway
