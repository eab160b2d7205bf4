package controllers

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/member"
)

var checks = []struct{ condition, passed string }{
	{v1alpha1.ConditionCredentialsValid, "the member accepts both tokens"},
	{v1alpha1.ConditionReachable, "the member answers"},
	{v1alpha1.ConditionSynced, "the member's RBAC matches the grants"},
}

// publish derives the conditions from a pass's failure, and writes the status if it has changed.
func (r *ClusterReconciler) publish(ctx context.Context, p *pass, failure *member.Failure) error {
	status := &p.cluster.Status
	status.ObservedGeneration = p.cluster.Generation
	for _, check := range checks {
		switch {
		case failure != nil && failure.Condition == check.condition:
			p.set(check.condition, metav1.ConditionFalse, failure.Reason, failure.Message)
		case failure == nil || failure.Condition == v1alpha1.ConditionSynced:
			p.set(check.condition, metav1.ConditionTrue, v1alpha1.ReasonSucceeded, check.passed)
		default:
			p.set(check.condition, metav1.ConditionUnknown, v1alpha1.ReasonNotChecked, "see the condition "+failure.Condition)
		}
	}
	switch {
	case failure != nil:
		p.set(v1alpha1.ConditionReady, metav1.ConditionFalse, failure.Reason, failure.Message)
	case meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionTokensRenewed):
		p.set(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonSucceeded, "in sync, but its tokens are not being renewed: see the condition TokensRenewed")
	default:
		p.set(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonSucceeded, "in sync")
	}
	// The cache may not show the last write yet. If that differs, the update finds the cache behind.
	if equality.Semantic.DeepEqual(status, p.published) && (p.state.written == nil || equality.Semantic.DeepEqual(status, p.state.written)) {
		return nil
	}
	if err := r.Hub.Status().Update(ctx, p.cluster); err != nil {
		return err
	}
	p.state.written = status.DeepCopy()
	if left := p.published.Identity; left != "" && status.Identity == "" {
		r.reportAbandoned(p.cluster, left)
	}
	r.announce(p.cluster, p.published.Conditions, status.Conditions, v1alpha1.ConditionReady)
	if meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionTokensRenewed) {
		r.announce(p.cluster, p.published.Conditions, status.Conditions, v1alpha1.ConditionTokensRenewed)
	}
	return nil
}

func (p *pass) set(condition string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&p.cluster.Status.Conditions, metav1.Condition{
		Type: condition, Status: status, Reason: reason, Message: message, ObservedGeneration: p.cluster.Generation,
	})
}

// announce records an Event if a condition's reason has changed.
func (f Fleet) announce(object runtime.Object, before, after []metav1.Condition, condition string) {
	old, next := meta.FindStatusCondition(before, condition), meta.FindStatusCondition(after, condition)
	switch {
	case old != nil && old.Reason == next.Reason, next.Reason == v1alpha1.ReasonProgressing:
	case next.Status == metav1.ConditionTrue:
		f.event(object, corev1.EventTypeNormal, condition, next.Message)
	default:
		f.event(object, corev1.EventTypeWarning, next.Reason, next.Message)
	}
}

func (f Fleet) event(object runtime.Object, eventType, reason, message string) {
	f.Events.Eventf(object, nil, eventType, reason, "Reconcile", "%s", member.Bounded(message))
}
