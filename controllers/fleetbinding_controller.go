package controllers

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/index"
)

// FleetBindingReconciler keeps each FleetBinding's grant on the hub, and its status.
type FleetBindingReconciler struct {
	Fleet
	outcomes *outcomes
}

// Reconcile writes or removes one FleetBinding's grant, and sums up how the members have fared.
func (r *FleetBindingReconciler) Reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	object, rbac := &v1alpha1.FleetBinding{}, hubRBAC{part: v1alpha1.ByFleetBinding, names: []string{grant.HubRBACPrefix + name}}
	if err := r.Hub.Get(ctx, client.ObjectKey{Name: name}, object); apierrors.IsNotFound(err) || !object.DeletionTimestamp.IsZero() {
		return reconcile.Result{}, rbac.sync(ctx, r.Hub)
	} else if err != nil {
		return reconcile.Result{}, err
	}
	binding, now := grant.ParseFleetBinding(object), r.Clock.Now()
	reached, skippedHub := reach(binding, r.Index.Members())
	rbac.owner, rbac.wanted = ownedBy("FleetBinding", object), r.Index.HubRBAC(binding, reached, now)
	hubErr := rbac.sync(ctx, r.Hub)
	if apierrors.IsConflict(hubErr) || apierrors.IsAlreadyExists(hubErr) {
		return reconcile.Result{}, hubErr
	}
	s := r.summarize(object, binding, reached, hubErr)
	s.SkippedHub = skippedHub
	if err := r.updateStatus(ctx, object, s); err != nil {
		return reconcile.Result{}, err
	}
	if hubErr != nil && !errors.Is(hubErr, errNameTaken) {
		return reconcile.Result{}, hubErr
	}
	return reconcile.Result{RequeueAfter: max(binding.ExpiresAt.Sub(now), 0)}, nil
}

// reach returns the sorted names of the Clusters that a FleetBinding reaches, and the hub's if it skips that.
func reach(binding *grant.FleetBinding, members []index.Member) (reached []string, skippedHub string) {
	for _, known := range members {
		if known.Object.DeletionTimestamp.IsZero() && binding.Reaches(known.Cluster) {
			reached = append(reached, known.Name)
		} else if binding.Skips(known.Cluster) {
			skippedHub = known.Name
		}
	}
	return reached, skippedHub
}
