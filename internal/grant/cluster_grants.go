package grant

import (
	"cmp"
	"slices"
	"time"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// Entry is what one binding gives one subject on one cluster.
type Entry struct {
	Subject Subject
	Verbs   Verbs
	// Binding is the grant, as Kind/name.
	Binding string
	// FleetBinding is nil for an RBAC grant.
	FleetBinding *FleetBinding
	// ExpiresAt is zero for a grant that does not expire.
	ExpiresAt time.Time
	// Ignored says why the subject is reserved, or is empty if it may enter.
	Ignored string
}

// ClusterGrants is everything that the grants say of one cluster at one time.
type ClusterGrants struct {
	Cluster Cluster
	// Entries are sorted by subject and binding.
	Entries []Entry
	// FleetBindings are the live ones that reach the cluster, sorted by name.
	FleetBindings []*FleetBinding
	// Until is when the first of them expires; zero if none does.
	Until time.Time

	operator Subject
}

// GrantsOn lists the grants on a cluster.
func (t *Table) GrantsOn(cluster Cluster, now time.Time) ClusterGrants {
	r := ClusterGrants{Cluster: cluster, operator: t.operator}
	own, everywhere := t.rbacGrants[scope{cluster: cluster.Name}], t.rbacGrants[scope{all: true}]
	r.Entries = make([]Entry, 0, len(own)+len(everywhere))
	for _, rbacGrants := range []map[Subject][]boundVerbs{own, everywhere} {
		for subject, bound := range rbacGrants {
			for _, h := range bound {
				// The operator's own role covers clusters/proxy only so that it may write grants.
				if subject != t.operator || h.binding.role != v1alpha1.OperatorAccount {
					r.Entries = append(r.Entries, Entry{Subject: subject, Verbs: h.verbs, Binding: h.binding.source, Ignored: t.reserved(subject, cluster)})
				}
			}
		}
	}
	for _, b := range t.fleetBindings {
		if !t.applies(b, cluster, now) {
			continue
		}
		r.FleetBindings = append(r.FleetBindings, b)
		r.Until = Earliest(r.Until, b.ExpiresAt)
		for _, subject := range b.hubSubjects() {
			entry := b.entry(subject)
			entry.Ignored = t.reserved(subject, cluster)
			r.Entries = append(r.Entries, entry)
		}
	}
	slices.SortFunc(r.FleetBindings, func(a, b *FleetBinding) int { return cmp.Compare(a.Name, b.Name) })
	r.Entries = merged(r.Entries)
	return r
}

// merged sorts entries, and joins the two of a role that has rules both for one cluster and for all.
func merged(entries []Entry) []Entry {
	compare := func(a, b Entry) int {
		if order := compareSubjects(a.Subject, b.Subject); order != 0 {
			return order
		}
		return cmp.Compare(a.Binding, b.Binding)
	}
	slices.SortFunc(entries, compare)
	kept := entries[:0]
	for _, entry := range entries {
		if last := len(kept) - 1; last >= 0 && compare(kept[last], entry) == 0 {
			kept[last].Verbs |= entry.Verbs
		} else {
			kept = append(kept, entry)
		}
	}
	return kept
}

// IgnoredSubjects returns the first reserved subjects, as a Cluster's status lists them.
func (r ClusterGrants) IgnoredSubjects() []v1alpha1.IgnoredSubject {
	var ignored []v1alpha1.IgnoredSubject
	for _, entry := range r.Entries {
		if entry.Ignored != "" && len(ignored) < v1alpha1.MaxIgnoredSubjects {
			kind, name := entry.Subject.Describe()
			ignored = append(ignored, v1alpha1.IgnoredSubject{Kind: kind, Name: name, Binding: entry.Binding, Reason: entry.Ignored})
		}
	}
	return ignored
}
