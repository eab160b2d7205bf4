package grant

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// Lock is a parsed Lock. It does not change.
type Lock struct {
	proxyv1.Lock
	Subjects []Subject
	clusters []string
}

// SetLock adds or replaces a Lock. One that is being deleted holds until it has gone.
func (t *Table) SetLock(object *v1alpha1.Lock) {
	t.DeleteLock(object.Name)
	lock := &Lock{
		Lock:     proxyv1.Lock{Name: object.Name, Reason: string(object.Spec.Reason), ExpiresAt: object.Spec.ExpiresAt},
		Subjects: subjectsOf(object.Spec.Subjects), clusters: object.Spec.ClusterNames,
	}
	t.locks[lock.Name] = lock
	for _, subject := range lock.Subjects {
		t.locked[subject] = append(t.locked[subject], lock)
	}
}

// DeleteLock removes a Lock.
func (t *Table) DeleteLock(name string) {
	if old := t.locks[name]; old != nil {
		for _, subject := range old.Subjects {
			removeFrom(t.locked, subject, func(l *Lock) bool { return l == old })
		}
		delete(t.locks, name)
	}
}

func (l *Lock) holds(cluster string, now time.Time) bool {
	return (l.ExpiresAt == nil || l.ExpiresAt.After(now)) && (len(l.clusters) == 0 || slices.Contains(l.clusters, cluster))
}

// LockOn returns a Lock that shuts a caller out of a cluster, or nil.
func (t *Table) LockOn(cluster string, caller UserInfo, now time.Time) *Lock {
	if len(t.locked) == 0 {
		return nil
	}
	for _, subject := range caller.subjects() {
		for _, lock := range t.locked[subject] {
			if lock.holds(cluster, now) {
				return lock
			}
		}
	}
	return nil
}

// LocksOn returns the Locks that hold on a cluster, sorted by name.
func (t *Table) LocksOn(cluster string, now time.Time) []*Lock {
	var locks []*Lock
	for _, lock := range t.locks {
		if lock.holds(cluster, now) {
			locks = append(locks, lock)
		}
	}
	slices.SortFunc(locks, func(a, b *Lock) int { return cmp.Compare(a.Name, b.Name) })
	return locks
}

// Timestamp returns nil for the zero time, which means never.
func Timestamp(at time.Time) *metav1.Time {
	if at.IsZero() {
		return nil
	}
	return &metav1.Time{Time: at}
}
