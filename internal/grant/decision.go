package grant

import (
	"slices"
	"time"
)

const (
	// GroupMember is the user that a member sees when the grants name only groups of the caller.
	// Keeping the caller's name would need the right to impersonate any user.
	GroupMember = "fleetauth:group-member"
	// CallerExtra is the user extra that carries the caller's hub name into the member's audit log.
	CallerExtra = "fleetauth.io/caller"
)

// Identity is a user with groups: a caller on the hub, or what a member sees.
type Identity struct {
	User   string
	Groups []string
}

// Decision is the answer to a caller who may enter.
type Decision struct {
	// Identity is what to send. Its groups are sorted.
	Identity Identity
	// Bindings are the grants that allow it, each as Kind/name.
	Bindings []string
	// FleetBindings are those of them that add a group.
	FleetBindings []*FleetBinding
	// Until is when the first of them expires; zero if none does.
	Until time.Time
}

// Decide says whether a caller may enter a cluster, and as whom. A subject counts only if it holds
// all the needed verbs, so that a group with a get-only grant never rides along on an exec.
func (t *Table) Decide(cluster Cluster, caller Identity, need Verbs, now time.Time) (Decision, bool) {
	d := Decision{Identity: Identity{User: GroupMember}}
	if t.admit(&d, cluster, User(caller.User), need, now) {
		d.Identity.User = caller.User
	}
	for _, group := range caller.Groups {
		if t.admit(&d, cluster, Group(group), need, now) {
			d.Identity.Groups = append(d.Identity.Groups, group)
		}
	}
	if len(d.Bindings) == 0 {
		return Decision{}, false
	}
	slices.Sort(d.Identity.Groups)
	slices.Sort(d.Bindings)
	d.Identity.Groups, d.Bindings = slices.Compact(d.Identity.Groups), slices.Compact(d.Bindings)
	return d, true
}

// admit adds one subject's grants to d, and reports whether they cover the needed verbs.
func (t *Table) admit(d *Decision, cluster Cluster, subject Subject, need Verbs, now time.Time) bool {
	held := [...][]holding{t.holders[scope{cluster: cluster.Name}][subject], t.holders[scope{all: true}][subject]}
	fleetBindings := t.bySubject[subject]
	if len(held[0])+len(held[1])+len(fleetBindings) == 0 || t.reserved(subject, cluster) != "" {
		return false
	}
	before := len(d.Bindings)
	var verbs Verbs
	for _, holdings := range held {
		for _, h := range holdings {
			if h.verbs&need != 0 {
				verbs |= h.verbs
				d.Bindings = append(d.Bindings, h.binding.source)
			}
		}
	}
	for _, b := range fleetBindings {
		if b.Live(now) && b.Reaches(cluster) {
			verbs = AllVerbs
			d.Bindings = append(d.Bindings, b.source)
			d.Identity.Groups = append(d.Identity.Groups, b.group)
			d.FleetBindings = append(d.FleetBindings, b)
			d.Until = Earliest(d.Until, b.ExpiresAt)
		}
	}
	if need == 0 || verbs&need != need {
		d.Bindings = d.Bindings[:before]
		return false
	}
	return true
}

// Covers reports whether an identity that was sent earlier holds nothing that i lacks.
func (i Identity) Covers(sent Identity) bool {
	if sent.User != i.User && sent.User != GroupMember {
		return false
	}
	return !slices.ContainsFunc(sent.Groups, func(group string) bool { return !slices.Contains(i.Groups, group) })
}

// Within returns the part of i that a member allows the impersonator to be, and whether any is left.
// A member refuses a whole request for one name that it has not been told of yet.
func (i Identity) Within(allowed func(Subject) bool) (Identity, bool) {
	i.Groups = slices.DeleteFunc(slices.Clone(i.Groups), func(group string) bool { return !allowed(Group(group)) })
	if i.User != GroupMember && allowed(User(i.User)) {
		return i, true
	}
	i.User = GroupMember
	return i, len(i.Groups) > 0 && allowed(User(GroupMember))
}
