package controllers

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/member"
)

const (
	// maxRaces is how many passes in a row may lose to a newer object before that is reported.
	maxRaces = 5
	// yieldAfter is how long a pass writes before it gives way to a newer change or an expiry, either
	// of which may be a revocation.
	yieldAfter = 250 * time.Millisecond
	// giveUpAfter is how long a pass goes on past refusals before it reports them.
	giveUpAfter = time.Minute
)

// sync plans the member's RBAC from its mirror, and writes what differs.
func (r *ClusterReconciler) sync(ctx context.Context, p *pass, mirror *member.Mirror) error {
	var plan grant.Plan
	var changes []grant.Change
	filled, failure := mirror.View(func(inventory *grant.Inventory) {
		plan = p.roster.Plan(inventory)
		changes = grant.Changes(inventory.Ours, plan.Objects)
	})
	// Many passes wait on their members at once, and this is the largest thing that each holds.
	p.roster.Entries = nil
	if failure != nil {
		return failure
	}
	if !filled {
		// The mirror wakes this Cluster when it fills, but not if it never does.
		r.queue.AddAfter(p.cluster.Name, 10*time.Second)
		return errPending
	}
	if len(changes) > 0 && !p.state.writes.Allow() {
		r.queue.AddAfter(p.cluster.Name, time.Duration((1-p.state.writes.Tokens())*float64(writePeriod)))
		return errPending
	}
	p.problems = plan.Problems
	if err := r.write(ctx, p, mirror, plan.NewNamespaces, refusedLast(changes, p.state.refused)); err != nil {
		return err
	}
	if p.changedAt != nil && len(changes) > 0 {
		r.Metrics.Propagation.Observe(time.Since(*p.changedAt).Seconds())
	}
	if len(changes) > 0 {
		// What was written may allow more.
		r.queue.Add(p.cluster.Name)
	}
	p.changedAt, p.state.settled = nil, plan.Objects
	if plan.OverLimit != nil {
		return notSynced(v1alpha1.ReasonTooManySubjects, fmt.Sprintf("%v; subjects are removed but none is added, so grant groups instead of users, or use FleetBindings", plan.OverLimit))
	}
	return nil
}

// refusedLast keeps writes that fail slowly from holding up the others in every pass.
func refusedLast(changes []grant.Change, refused map[grant.Key]bool) []grant.Change {
	if len(refused) == 0 {
		return changes
	}
	halves := map[bool][]grant.Change{}
	for _, change := range changes {
		halves[refused[change.Key]] = append(halves[refused[change.Key]], change)
	}
	return append(halves[false], halves[true]...)
}

// write goes on past a refusal, so that one bad object holds up no other, and stops at a member that
// does not answer.
func (r *ClusterReconciler) write(ctx context.Context, p *pass, mirror *member.Mirror, namespaces []string, changes []grant.Change) error {
	var first *member.Failure
	var repaired []grant.Key
	defer func() { r.reportDrift(p, repaired) }()
	raced, began := false, time.Now()
	for _, change := range changes {
		if took := time.Since(began); took > yieldAfter && r.outdated(p) {
			return errPending
		} else if took > giveUpAfter && p.retry != nil {
			p.failsAll = true
			return p.retry
		}
		switch failure := p.apply(ctx, mirror, namespaces, change); {
		case failure == nil:
			if settled, held := p.state.settled[change.Key]; held && !change.Delete && settled.Equal(change.Object) {
				repaired = append(repaired, change.Key)
			}
		case failure.Condition != v1alpha1.ConditionSynced:
			// Whether the member is reachable is for its monitor to say, with more patience.
			p.problems, p.retry = nil, failure
			return notSynced(v1alpha1.ReasonWriteFailed, failure.Message)
		case failure.Raced && p.state.races < maxRaces:
			raced = true
		case p.refused(change, failure) && first == nil:
			first = failure
		}
	}
	if raced {
		p.state.races++
		r.queue.AddAfter(p.cluster.Name, cacheLag)
		return errPending
	}
	if p.retry == nil {
		p.state.races, p.state.refused = 0, nil
	}
	if first != nil {
		return first
	}
	return nil
}

// apply first creates the namespace of a Role, if that is one of the missing ones.
func (p *pass) apply(ctx context.Context, mirror *member.Mirror, missing []string, change grant.Change) *member.Failure {
	if change.Kind == grant.Role && slices.Contains(missing, change.Namespace) {
		if failure := p.connection.CreateNamespace(ctx, change.Namespace); failure != nil {
			return failure
		}
	}
	return mirror.Apply(ctx, change)
}

func (r *ClusterReconciler) outdated(p *pass) bool {
	return p.state.changedAt.Load() != nil || !p.roster.Until.IsZero() && !r.Clock.Now().Before(p.roster.Until)
}

// refused notes a write that the member refused, and reports whether it leaves the Cluster not
// Synced. An object that a FleetBinding could not add is that FleetBinding's failure alone.
func (p *pass) refused(change grant.Change, failure *member.Failure) bool {
	if p.state.refused == nil {
		p.state.refused = map[grant.Key]bool{}
	}
	p.retry, p.state.refused[change.Key] = failure, true
	if change.FleetBinding == "" {
		p.failsAll = true
		return true
	}
	p.problems[change.FleetBinding] = append(p.problems[change.FleetBinding], grant.Problem{Reason: failure.Reason, Message: failure.Message})
	return change.ResourceVersion != ""
}

func (r *ClusterReconciler) reportDrift(p *pass, repaired []grant.Key) {
	if len(repaired) > 0 {
		r.Metrics.DriftRepairs.WithLabelValues(p.cluster.Name).Add(float64(len(repaired)))
		r.event(p.cluster, corev1.EventTypeWarning, "DriftRepaired", fmt.Sprintf("put back what was changed in the member: %v", repaired))
	}
}

// recordOutcomes says how each FleetBinding fared in this member, those that should have left it too.
func (r *ClusterReconciler) recordOutcomes(p *pass, failure *member.Failure) {
	results := map[string]outcome{}
	for name, problems := range p.problems {
		results[name] = outcome{problems: problems}
	}
	var shared []grant.Problem
	if failure != nil && (p.problems == nil || p.failsAll) {
		shared = []grant.Problem{{Reason: failure.Reason, Message: failure.Message}}
	}
	// A member that was not looked at may still hold whatever it held before.
	if p.problems == nil && p.cluster.Status.Identity != "" {
		for name := range r.outcomes.in(p.cluster.Name) {
			results[name] = outcome{problems: shared}
		}
	}
	for _, b := range p.roster.FleetBindings {
		results[b.Name] = outcome{b.Revision, slices.Concat(shared, p.problems[b.Name])}
	}
	r.outcomes.record(p.cluster.Name, results)
}
