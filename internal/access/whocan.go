package access

import (
	"context"
	"strings"
	"time"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/kube"
)

// Entrants is the answer of who-can for a cluster.
type Entrants struct {
	Cluster string    `json:"cluster"`
	Allowed []Entrant `json:"allowed"`
	Ignored []Entrant `json:"ignored"`
	Locked  []Locked  `json:"locked"`
}

// Entrant is what one binding gives one subject.
type Entrant struct {
	proxyv1.Grant
	// Reason says why the subject is ignored.
	Reason string `json:"reason,omitempty"`
}

// Locked is one subject of a Lock. It is shut out even if one of its groups is let in.
type Locked struct {
	Kind string       `json:"kind"`
	Name string       `json:"name"`
	Lock proxyv1.Lock `json:"lock"`
}

// WhoCan lists who may enter a cluster, from the hub's grants as they are now.
func WhoCan(ctx context.Context, hub *kube.Server, cluster *v1alpha1.Cluster) (*Entrants, error) {
	table, err := readGrants(ctx, hub)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	list := &Entrants{Cluster: cluster.Name, Allowed: []Entrant{}, Ignored: []Entrant{}, Locked: lockedOut(table, cluster.Name, now)}
	for _, given := range table.GrantsOn(grant.ClusterOf(cluster), now).Entries {
		entry := Entrant{given.Describe(), given.Ignored}
		if lock := lockOf(table, cluster.Name, given.Subject, now); lock != "" && entry.Reason == "" {
			entry.Reason = "it is locked out by the Lock " + lock
		}
		if entry.Reason == "" {
			list.Allowed = append(list.Allowed, entry)
		} else {
			list.Ignored = append(list.Ignored, entry)
		}
	}
	return list, nil
}

func lockedOut(table *grant.Table, cluster string, now time.Time) []Locked {
	all := []Locked{}
	for _, lock := range table.LocksOn(cluster, now) {
		for _, subject := range lock.Subjects {
			kind, name := subject.Describe()
			all = append(all, Locked{kind, name, lock.Lock})
		}
	}
	return all
}

// lockOf names a Lock on a subject, or on the person whom a member sees as that subject.
func lockOf(table *grant.Table, cluster string, subject grant.Subject, now time.Time) string {
	who := grant.UserInfo{Groups: []string{subject.Name}}
	if !subject.IsGroup {
		who = grant.Caller(strings.TrimPrefix(subject.Name, grant.UserPrefix), nil)
	}
	if lock := table.LockOn(cluster, who, now); lock != nil {
		return lock.Name
	}
	return ""
}
