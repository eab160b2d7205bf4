package controllers

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/member"
)

// A member is written to at once, up to writeBurst times, and then once every writePeriod. That
// folds a burst of grants into few writes, and bounds a fight with another controller.
const (
	writeBurst  = 8
	writePeriod = 250 * time.Millisecond
)

// clusterState is what the leader remembers of a Cluster between passes.
type clusterState struct {
	uid     types.UID
	monitor *member.Monitor
	writes  *rate.Limiter
	alarm   clock.Timer
	// settled is the last plan that the member held in full. A write that repeats it repairs drift.
	settled map[grant.Key]grant.Object
	// races counts the passes in a row that met a newer object than the mirror had.
	races int
	// refused holds the objects whose writes have failed since the member was last in sync.
	refused map[grant.Key]bool
	// written is the last status that was published.
	written *v1alpha1.ClusterStatus
	// nextRenewal holds back another try after a failed renewal of these credentials.
	nextRenewal time.Time
	// changedAt is when the oldest hub change that the member lacks was seen.
	changedAt atomic.Pointer[time.Time]
}

func (s *clusterState) stopMonitor() {
	if s.monitor != nil {
		s.monitor.Stop()
	}
	s.monitor, s.nextRenewal = nil, time.Time{}
}

func (s *clusterState) stopAlarm() {
	if s.alarm != nil {
		s.alarm.Stop()
	}
	s.alarm = nil
}

// pass is the work of one Reconcile.
type pass struct {
	cluster *v1alpha1.Cluster
	// published is the status that the hub holds.
	published  *v1alpha1.ClusterStatus
	state      *clusterState
	connection *member.Connection
	roster     grant.Roster
	// problems is set once the member's RBAC has been planned.
	problems map[string][]grant.Problem
	// failsAll says that the failure is of every FleetBinding, as when the impersonator is not as planned.
	failsAll bool
	// changedAt is taken from the state, and given back unless the pass gets the change to the member.
	changedAt *time.Time
	// retry is the failed write, if any, that calls for another pass.
	retry error
	wake  time.Time
}

func (p *pass) wakeBy(at time.Time) { p.wake = grant.Earliest(p.wake, at) }

func (r *ClusterReconciler) wakeAt(p *pass) {
	p.state.stopAlarm()
	if name := p.cluster.Name; !p.wake.IsZero() {
		p.state.alarm = r.Clock.AfterFunc(p.wake.Sub(r.Clock.Now()), func() { r.queue.Add(name) })
	}
}

func (r *ClusterReconciler) state(cluster *v1alpha1.Cluster) *clusterState {
	if state := r.knownState(cluster.Name); state != nil && state.uid == cluster.UID {
		return state
	} else if state != nil {
		r.forget(cluster.Name)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.states[cluster.Name] = &clusterState{uid: cluster.UID, writes: rate.NewLimiter(rate.Every(writePeriod), writeBurst)}
	return r.states[cluster.Name]
}

func (r *ClusterReconciler) knownState(name string) *clusterState {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.states[name]
}

func (r *ClusterReconciler) forget(name string) {
	r.mu.Lock()
	state := r.states[name]
	delete(r.states, name)
	r.mu.Unlock()
	if state != nil {
		state.stopMonitor()
		state.stopAlarm()
	}
	r.claim(name, "")
	r.outcomes.record(name, nil)
}

// claim is claims.claim, and wakes the Clusters that waited for a member which it frees.
func (r *ClusterReconciler) claim(name, identity string) (holder string) {
	holder, waiting := r.claims.claim(name, identity)
	for _, other := range waiting {
		r.queue.Add(other)
	}
	return holder
}
