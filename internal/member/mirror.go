package member

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
)

// fillTimeout is how long the first lists may take before that is a failure.
const fillTimeout = time.Minute

// Mirror follows a member's namespaces and RBAC. It keeps the content of the reconciler's objects,
// and of the others only the names: those show a missing role or a taken name, and when that ends.
type Mirror struct {
	connection *Connection
	notify     func()
	stop       context.CancelFunc
	started    time.Time

	mu        sync.Mutex
	inventory grant.Inventory
	feeds     []*feed
}

// View calls read with the inventory, which it must not keep. It reports false, with no call, until
// every kind has been listed: pruning from part of the truth would delete or duplicate.
func (m *Mirror) View(read func(*grant.Inventory)) (bool, *Failure) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, f := range m.feeds {
		if f.overdue() {
			return false, m.watchFailure(f, f.err)
		}
	}
	for _, f := range m.feeds {
		if !f.listed && time.Since(m.started) > fillTimeout {
			return false, m.watchFailure(f, errors.New("the member has not answered the list"))
		} else if !f.listed {
			return false, nil
		}
	}
	read(&m.inventory)
	return true, nil
}

func (m *Mirror) watchFailure(f *feed, err error) *Failure {
	failure := m.connection.explain(m.connection.Manager, "watching "+f.resource, err)
	if !apierrors.IsForbidden(err) {
		failure.Condition, failure.Reason = v1alpha1.ConditionSynced, v1alpha1.ReasonWatchFailed
	}
	return failure
}

func emptyInventory() grant.Inventory {
	return grant.Inventory{Namespaces: map[string]grant.Namespace{}, Ours: map[grant.Key]grant.Stored{}, Others: sets.New[grant.Key]()}
}

// ours includes anything with the impersonator's name, which belongs to fleetauth by contract.
func ours(object grant.APIObject) bool {
	return grant.Key{Name: object.GetName()}.OfImpersonator() || v1alpha1.WrittenBy(object, v1alpha1.ByReconciler)
}

// newer reports whether one resource version is later than another. If they cannot be compared it
// says no, and the watch alone decides.
func newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}

// put records an object from a watch, and reports whether that is news.
func (m *Mirror) put(object grant.APIObject) bool {
	if namespace, is := object.(*corev1.Namespace); is {
		old, existed := m.inventory.Namespaces[namespace.Name]
		next := grant.Namespace{Labels: namespace.Labels, Terminating: !namespace.DeletionTimestamp.IsZero()}
		m.inventory.Namespaces[namespace.Name] = next
		return !existed || old.Terminating != next.Terminating || !maps.Equal(old.Labels, next.Labels)
	}
	stored := grant.Read(object, v1alpha1.ByReconciler)
	old, wasOurs := m.inventory.Ours[stored.Key]
	switch {
	case wasOurs && (old.ResourceVersion == stored.ResourceVersion || newer(old.ResourceVersion, stored.ResourceVersion)):
		return false
	case wasOurs || ours(object):
		// An object that loses both marks before our eyes is still the one that we wrote.
		m.inventory.Others.Delete(stored.Key)
		m.inventory.Ours[stored.Key] = stored
		return true
	}
	known := m.inventory.Others.Has(stored.Key)
	delete(m.inventory.Ours, stored.Key)
	m.inventory.Others.Insert(stored.Key)
	return !known
}

// drop records a deletion from a watch, and reports whether that is news.
func (m *Mirror) drop(object grant.APIObject) bool {
	if _, is := object.(*corev1.Namespace); is {
		delete(m.inventory.Namespaces, object.GetName())
		return true
	}
	key := grant.Read(object, v1alpha1.ByReconciler).Key
	old, wasOurs := m.inventory.Ours[key]
	if wasOurs && newer(old.ResourceVersion, object.GetResourceVersion()) {
		return false
	}
	known := wasOurs || m.inventory.Others.Has(key)
	delete(m.inventory.Ours, key)
	m.inventory.Others.Delete(key)
	return known
}

// Apply makes one change in the member, and records the result without waiting for the watch, so
// that the next plan does not repeat it.
func (m *Mirror) Apply(ctx context.Context, change grant.Change) *Failure {
	stored, failure := m.connection.apply(ctx, change)
	if failure != nil {
		return failure
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if change.Delete {
		if m.inventory.Ours[change.Key].ResourceVersion == change.ResourceVersion {
			delete(m.inventory.Ours, change.Key)
		}
	} else if newer(stored.ResourceVersion, m.feeds[change.Kind].version) {
		m.inventory.Ours[change.Key] = stored
	}
	return nil
}
