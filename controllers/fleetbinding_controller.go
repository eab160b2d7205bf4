package controllers

import (
	"context"
	"errors"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/index"
)

// errNameTaken says that someone else's object on the hub has the name of a FleetBinding's grant.
var errNameTaken = errors.New("belongs to someone else and is left alone; delete it, or rename the FleetBinding")

// FleetBindingReconciler keeps each FleetBinding's grant on the hub, and its status.
type FleetBindingReconciler struct {
	Fleet
	outcomes *outcomes
}

// Reconcile writes or removes one FleetBinding's grant, and sums up how the members have fared.
func (r *FleetBindingReconciler) Reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	object := &v1alpha1.FleetBinding{}
	if err := r.Hub.Get(ctx, client.ObjectKey{Name: name}, object); apierrors.IsNotFound(err) || !object.DeletionTimestamp.IsZero() {
		return reconcile.Result{}, r.syncHubRBAC(ctx, name, nil, nil)
	} else if err != nil {
		return reconcile.Result{}, err
	}
	binding, now := grant.ParseFleetBinding(object), r.Clock.Now()
	reached, skippedHub := reach(binding, r.Index.Members())
	hubErr := r.syncHubRBAC(ctx, name, object, r.Index.HubRBAC(binding, reached, now))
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

// syncHubRBAC makes the hub hold the wanted ClusterRole and ClusterRoleBinding, or neither.
func (r *FleetBindingReconciler) syncHubRBAC(ctx context.Context, name string, owner *v1alpha1.FleetBinding, objects []grant.Object) error {
	held, wanted := map[grant.Key]grant.Stored{}, map[grant.Key]grant.Object{}
	var taken error
	for _, kind := range []grant.Kind{grant.ClusterRole, grant.ClusterRoleBinding} {
		key := grant.Key{Kind: kind, Name: grant.HubRBACPrefix + name}
		object := kind.New()
		switch err := r.Hub.Get(ctx, client.ObjectKey{Name: key.Name}, object); {
		case apierrors.IsNotFound(err):
		case err != nil:
			return err
		case v1alpha1.WrittenBy(object, v1alpha1.ByFleetBinding) || isEmptyRole(object):
			held[key] = grant.Read(object, v1alpha1.ByFleetBinding)
		case len(objects) > 0:
			taken = fmt.Errorf("%s on the hub %w", key, errNameTaken)
		}
	}
	// Binding the subjects to someone else's role would give them whatever it holds.
	if taken == nil {
		for _, object := range objects {
			wanted[object.Key] = object
		}
	}
	for _, change := range grant.Writes(held, wanted) {
		if err := r.writeHubRBAC(ctx, change, held[change.Key].Tampered, owner); err != nil {
			return fmt.Errorf("writing %s on the hub: %w", change.Key, err)
		}
	}
	return taken
}

// isEmptyRole finds a role with nothing in it but its name. The hub's aggregation controller makes one if
// it applies rules to an aggregated role that has just been deleted.
func isEmptyRole(object grant.APIObject) bool {
	role, is := object.(*rbacv1.ClusterRole)
	return is && len(role.Labels)+len(role.Annotations)+len(role.Rules) == 0 && role.AggregationRule == nil
}

func (r *FleetBindingReconciler) writeHubRBAC(ctx context.Context, change grant.Write, tampered bool, owner *v1alpha1.FleetBinding) error {
	object := change.Render(v1alpha1.ByFleetBinding)
	// The operator may not escalate, so it could not update a role that has gained an aggregationRule.
	if change.Delete || tampered && change.ResourceVersion != "" {
		err := r.Hub.Delete(ctx, object, client.Preconditions{ResourceVersion: &change.ResourceVersion})
		if err = client.IgnoreNotFound(err); err != nil || change.Delete {
			return err
		}
		change.ResourceVersion = ""
	}
	// The hub's garbage collector removes the grant if the FleetBinding goes while no leader runs.
	object.SetOwnerReferences([]metav1.OwnerReference{{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: "FleetBinding", Name: owner.Name, UID: owner.UID, Controller: new(true),
	}})
	if change.ResourceVersion == "" {
		return r.Hub.Create(ctx, object)
	}
	object.SetResourceVersion(change.ResourceVersion)
	return r.Hub.Update(ctx, object)
}
