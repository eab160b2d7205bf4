package controllers

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/index"
)

// +kubebuilder:rbac:groups=fleetauth.io,resources=locks,verbs=get;list;watch
// +kubebuilder:rbac:groups=fleetauth.io,resources=locks/status,verbs=update

// LockReconciler marks a Lock that has expired. The gateway does not need that; the hub's admission policies do.
type LockReconciler struct{ Fleet }

// Reconcile marks one Lock, or comes back when it expires.
func (r *LockReconciler) Reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	lock := &v1alpha1.Lock{}
	if err := r.Hub.Get(ctx, client.ObjectKey{Name: name}, lock); err != nil || lock.Spec.ExpiresAt == nil || lock.Status.ExpiredGeneration == lock.Generation {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if left := lock.Spec.ExpiresAt.Sub(r.Clock.Now()); left > 0 {
		return reconcile.Result{RequeueAfter: left}, nil
	}
	lock.Status.ExpiredGeneration = lock.Generation
	return reconcile.Result{}, r.Hub.Status().Update(ctx, lock)
}

func (r *LockReconciler) watch(ctx context.Context, q queue) error {
	r.Index.Subscribe(ctx, func(change index.Event) {
		if change.Lock != "" {
			q.Add(change.Lock)
		}
	})
	var locks v1alpha1.LockList
	err := r.Hub.List(ctx, &locks, client.UnsafeDisableDeepCopy)
	for i := range locks.Items {
		q.Add(locks.Items[i].Name)
	}
	return err
}
