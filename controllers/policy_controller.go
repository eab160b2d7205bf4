package controllers

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/index"
	"github.com/fleetauth/fleetauth/internal/member"
)

// +kubebuilder:rbac:groups=fleetauth.io,resources=accesspolicies/status,verbs=update
// The hub lets the operator write a policy's roles only because it holds their verbs itself.
// +kubebuilder:rbac:groups=fleetauth.io,resources=accesspolicies,verbs=get;list;watch;request;approve
// +kubebuilder:rbac:groups=fleetauth.io,resources=accessrequests,verbs=get;list;watch;create;update;patch

// PolicyReconciler keeps the hub's RBAC for each AccessPolicy's requesters and approvers, and the
// list of clusters that admission checks a request against.
type PolicyReconciler struct{ Fleet }

// Reconcile writes or removes one policy's RBAC, and updates its status.
func (r *PolicyReconciler) Reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	prefix := grant.PolicyRBACPrefix + name + ":"
	rbac := hubRBAC{part: v1alpha1.ByAccessPolicy, names: []string{prefix + grant.VerbRequest, prefix + grant.VerbApprove}}
	policy := &v1alpha1.AccessPolicy{}
	if err := r.Hub.Get(ctx, client.ObjectKey{Name: name}, policy); apierrors.IsNotFound(err) || !policy.DeletionTimestamp.IsZero() {
		return reconcile.Result{}, rbac.sync(ctx, r.Hub)
	} else if err != nil {
		return reconcile.Result{}, err
	}
	rbac.owner, rbac.wanted = ownedBy("AccessPolicy", policy), func(map[grant.Key]grant.Stored) []grant.Object { return grant.PolicyRBAC(policy) }
	hubErr := rbac.sync(ctx, r.Hub)
	if apierrors.IsConflict(hubErr) || apierrors.IsAlreadyExists(hubErr) {
		return reconcile.Result{}, hubErr
	}
	before := policy.Status
	if policy.Status = r.statusOf(policy, hubErr); !equality.Semantic.DeepEqual(before, policy.Status) {
		if err := r.Hub.Status().Update(ctx, policy); err != nil {
			return reconcile.Result{}, err
		}
		r.announce(policy, before.Conditions, policy.Status.Conditions, v1alpha1.ConditionReady)
	}
	if errors.Is(hubErr, errNameTaken) {
		hubErr = nil
	}
	return reconcile.Result{}, hubErr
}

func (r *PolicyReconciler) statusOf(policy *v1alpha1.AccessPolicy, hubErr error) v1alpha1.AccessPolicyStatus {
	offer := grant.Offer(policy)
	status := v1alpha1.AccessPolicyStatus{ObservedGeneration: policy.Generation, Conditions: slices.Clone(policy.Status.Conditions)}
	var skippedHub string
	status.Clusters, skippedHub = r.Index.Reach(offer)
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: policy.Generation}
	switch {
	case errors.Is(hubErr, errNameTaken):
		ready.Reason, ready.Message = v1alpha1.ReasonNameConflict, hubErr.Error()
	case hubErr != nil:
		ready.Reason, ready.Message = v1alpha1.ReasonWriteFailed, member.Bounded(hubErr.Error())
	case offer.Invalid != nil:
		ready.Reason, ready.Message = v1alpha1.ReasonInvalidSelector, member.Bounded(offer.Invalid.Error())
	case len(status.Clusters) == 0 && skippedHub != "":
		ready.Reason, ready.Message = v1alpha1.ReasonNoClustersMatched, "only "+skippedHub+" matches, and it is the hub, which takes includeHub: true"
	case len(status.Clusters) == 0:
		ready.Reason, ready.Message = v1alpha1.ReasonNoClustersMatched, "no Cluster matches; see `kubectl get fcl --show-labels`"
	default:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, v1alpha1.ReasonSucceeded, "open for requests"
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	return status
}

// watch queues a policy when it, its RBAC or the fleet changes.
func (r *PolicyReconciler) watch(ctx context.Context, q queue) error {
	addAll := func() error {
		var policies v1alpha1.AccessPolicyList
		err := r.Hub.List(ctx, &policies, client.UnsafeDisableDeepCopy)
		for i := range policies.Items {
			q.Add(policies.Items[i].Name)
		}
		return err
	}
	r.Index.Subscribe(ctx, func(change index.Event) {
		if change.Policy != "" {
			q.Add(change.Policy)
		}
		if change.Fleet {
			// A cache that has been listed once fails no later list.
			_ = addAll()
		}
	})
	return addAll()
}
