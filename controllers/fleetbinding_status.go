package controllers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/member"
)

// summary is how a FleetBinding has fared across the fleet.
type summary struct {
	expired                  bool
	skippedHub               string
	matched, synced, pending int
	failures                 []v1alpha1.BindingFailure
}

func (s *summary) fail(cluster, reason, message string) {
	if len(s.failures) < v1alpha1.MaxFailures {
		s.failures = append(s.failures, v1alpha1.BindingFailure{Cluster: cluster, Reason: reason, Message: member.Bounded(message)})
	}
}

func (r *FleetBindingReconciler) sumUp(object *v1alpha1.FleetBinding, binding *grant.FleetBinding, reached []string, grantErr error) summary {
	s := summary{expired: !binding.Live(r.Clock.Now()), matched: len(reached)}
	if errors.Is(grantErr, errNameTaken) {
		s.fail("", v1alpha1.ReasonNameConflict, grantErr.Error())
	} else if grantErr != nil {
		s.fail("", v1alpha1.ReasonWriteFailed, grantErr.Error())
	}
	if binding.Invalid != nil {
		s.fail("", v1alpha1.ReasonInvalidSelector, binding.Invalid.Error())
	}
	results := r.outcomes.of(binding.Name)
	if !s.expired {
		for _, name := range object.Spec.ClusterNames {
			if _, found := slices.BinarySearch(reached, name); !found {
				s.fail(name, v1alpha1.ReasonClusterNotFound, "there is no such Cluster; join it, or correct clusterNames")
			}
		}
		for _, cluster := range reached {
			s.add(cluster, results[cluster], results[cluster].revision == binding.Revision, "")
			delete(results, cluster)
		}
	}
	for _, cluster := range slices.Sorted(maps.Keys(results)) {
		result := results[cluster]
		s.add(cluster, result, result.revision == grant.Revision{} && len(result.problems) > 0, "its bindings are not removed yet: ")
	}
	return s
}

func (s *summary) add(cluster string, result outcome, final bool, prefix string) {
	switch {
	case !final:
		s.pending++
	case len(result.problems) == 0:
		s.synced++
	default:
		for _, problem := range result.problems {
			s.fail(cluster, problem.Reason, prefix+problem.Message)
		}
	}
}

func (s *summary) ready(object *v1alpha1.FleetBinding) metav1.Condition {
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: object.Generation}
	switch {
	case len(s.failures) > 0:
		first := s.failures[0]
		ready.Reason, ready.Message = v1alpha1.ReasonNotSynced, first.Message
		if first.Cluster != "" {
			ready.Message = first.Cluster + ": " + first.Message
		}
	case s.expired:
		ready.Reason, ready.Message = v1alpha1.ReasonExpired, "expired at "+object.Spec.ExpiresAt.UTC().Format(time.RFC3339)
	case s.pending > 0:
		ready.Reason, ready.Message = v1alpha1.ReasonProgressing, fmt.Sprintf("waiting for %d clusters", s.pending)
	case s.matched == 0 && s.skippedHub != "":
		ready.Reason, ready.Message = v1alpha1.ReasonNoClustersMatched, "no other Cluster matches, so there is no access"
	case s.matched == 0:
		ready.Reason, ready.Message = v1alpha1.ReasonNoClustersMatched, "no Cluster matches, so there is no access; see `kubectl get fcl --show-labels`"
	default:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, v1alpha1.ReasonSucceeded, "bound in every cluster that matches"
	}
	if s.skippedHub != "" && !s.expired && len(s.failures) == 0 {
		ready.Message += fmt.Sprintf("; %s is left out because it is the hub, which takes includeHub: true", s.skippedHub)
	}
	return ready
}

func (r *FleetBindingReconciler) publish(ctx context.Context, object *v1alpha1.FleetBinding, s summary) error {
	before, status := object.Status.DeepCopy(), &object.Status
	// A new leader has heard from no member yet. The status stands until it has.
	if s.pending > 0 && !s.expired && before.ObservedGeneration == object.Generation && before.ClustersMatched == s.matched {
		return nil
	}
	status.ObservedGeneration, status.ClustersMatched, status.ClustersSynced, status.Failures = object.Generation, s.matched, s.synced, s.failures
	status.SkippedHub = s.skippedHub
	meta.SetStatusCondition(&status.Conditions, s.ready(object))
	if equality.Semantic.DeepEqual(before, status) {
		return nil
	}
	if err := r.Hub.Status().Update(ctx, object); err != nil {
		return err
	}
	r.announce(object, before.Conditions, status.Conditions, v1alpha1.ConditionReady)
	return nil
}
