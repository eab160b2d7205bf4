package member

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

const (
	probePeriod = 10 * time.Second
	// patience is how long a member that was healthy may fail before that is reported.
	patience = 10 * time.Second
)

// Health is what a Monitor last found.
type Health struct {
	// Failure is nil for a healthy member, and only then are the other fields set.
	Failure *Failure

	Identity, Version, Manager string
	Mirror                     *Mirror
}

// Monitor probes one connection, and mirrors the member while it is healthy.
type Monitor struct {
	Connection *Connection

	notify func()
	stop   context.CancelFunc
	health atomic.Pointer[Health]
}

// StartMonitor returns a running Monitor that calls notify whenever its Health or its mirror
// changes. If the member was reachable before, a short silence at the start is not reported.
func StartMonitor(ctx context.Context, connection *Connection, wasReachable bool, notify func()) *Monitor {
	m := &Monitor{Connection: connection, notify: notify}
	ctx, m.stop = context.WithCancel(ctx)
	go m.run(ctx, wasReachable)
	return m
}

// Stop ends the probes and the watches.
func (m *Monitor) Stop() { m.stop() }

// Health answers at once: nil until the first probe has settled.
func (m *Monitor) Health() *Health { return m.health.Load() }

func (m *Monitor) run(ctx context.Context, wasReachable bool) {
	var manager string
	var failingSince time.Time
	for {
		began := time.Now()
		found := m.probe(ctx, &manager)
		if ctx.Err() != nil {
			return
		}
		pause := wait.Jitter(probePeriod*9/10, 0.2)
		if found.Failure == nil {
			m.recordSuccess(ctx, found, !failingSince.IsZero())
			failingSince = time.Time{}
		} else {
			if failingSince.IsZero() {
				failingSince = began
			}
			failing := time.Since(failingSince)
			m.recordFailure(found.Failure, failing < patience, wasReachable)
			pause = min(pause, time.Second+failing/4)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (m *Monitor) probe(ctx context.Context, manager *string) (found Health) {
	timeout := answerTimeout
	if *manager == "" {
		timeout *= 2
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if *manager == "" {
		*manager, found.Failure = m.Connection.verifyAccounts(ctx)
	}
	if found.Failure == nil {
		found.Version, found.Failure = m.Connection.Version(ctx)
	}
	if found.Failure == nil {
		found.Identity, found.Failure = m.Connection.Identity(ctx)
	}
	found.Manager = *manager
	return found
}

// recordSuccess starts a new mirror after any gap, in which the member may have been restored from a
// backup. A watch that resumed from a version that no longer exists would hear nothing.
func (m *Monitor) recordSuccess(ctx context.Context, found Health, afterGap bool) {
	previous := m.Health()
	if previous != nil && previous.Mirror != nil {
		if found.Mirror = previous.Mirror; afterGap || found.Identity != previous.Identity {
			found.Mirror.stop()
			found.Mirror = nil
		}
	}
	if found.Mirror == nil {
		found.Mirror = startMirror(ctx, m.Connection, m.notify)
	}
	if previous == nil || found != *previous {
		m.health.Store(&found)
		m.notify()
	}
}

func (m *Monitor) recordFailure(failure *Failure, recent, wasReachable bool) {
	switch previous := m.Health(); {
	case previous == nil:
		if recent && wasReachable && failure.Reason == v1alpha1.ReasonUnreachable {
			return
		}
	case previous.Failure == nil:
		// An API server that is starting also answers 401 and 403 for a moment.
		if recent {
			return
		}
		previous.Mirror.stop()
	case previous.Failure.Reason == failure.Reason:
		// The text of a network error differs each time, and would rewrite the status.
		return
	}
	m.health.Store(&Health{Failure: failure})
	m.notify()
}
