package controllers

import (
	"slices"
	"sync"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
)

// outcome is how one FleetBinding fared in one member. Its revision is zero if the FleetBinding
// should have left the member, and has not.
type outcome struct {
	revision grant.Revision
	problems []grant.Problem
}

// outcomes carries results from the Cluster reconciler to the FleetBindings' statuses. Keeping them
// in each Cluster's status would cost a write on the hub for every member that a change reaches.
type outcomes struct {
	mu        sync.Mutex
	byCluster map[string]map[string]outcome
	notify    func(fleetBinding string)
}

// newOutcomes starts with each failure of the last leader's as still to be settled, so that a
// removal which a member has not confirmed is not forgotten.
func newOutcomes(fleetBindings []v1alpha1.FleetBinding, exists func(cluster string) bool) *outcomes {
	o := &outcomes{byCluster: map[string]map[string]outcome{}, notify: func(string) {}}
	for i := range fleetBindings {
		for _, failure := range fleetBindings[i].Status.Failures {
			if !exists(failure.Cluster) {
				continue
			}
			if o.byCluster[failure.Cluster] == nil {
				o.byCluster[failure.Cluster] = map[string]outcome{}
			}
			o.byCluster[failure.Cluster][fleetBindings[i].Name] = outcome{}
		}
	}
	return o
}

// in returns a cluster's outcomes, which must not be changed.
func (o *outcomes) in(cluster string) map[string]outcome {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.byCluster[cluster]
}

func (o *outcomes) onChange(notify func(fleetBinding string)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.notify = notify
}

// record replaces a cluster's outcomes.
func (o *outcomes) record(cluster string, results map[string]outcome) {
	o.mu.Lock()
	defer o.mu.Unlock()
	previous := o.byCluster[cluster]
	if o.byCluster[cluster] = results; len(results) == 0 {
		delete(o.byCluster, cluster)
	}
	for name, next := range results {
		if old, had := previous[name]; !had || old.revision != next.revision || !slices.Equal(old.problems, next.problems) {
			o.notify(name)
		}
	}
	for name := range previous {
		if _, kept := results[name]; !kept {
			o.notify(name)
		}
	}
}

// of returns a FleetBinding's outcomes by cluster.
func (o *outcomes) of(fleetBinding string) map[string]outcome {
	o.mu.Lock()
	defer o.mu.Unlock()
	found := map[string]outcome{}
	for cluster, results := range o.byCluster {
		if result, has := results[fleetBinding]; has {
			found[cluster] = result
		}
	}
	return found
}
