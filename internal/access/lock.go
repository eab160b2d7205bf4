package access

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/kube"
)

// WriteLock creates a Lock. It replaces one that says something else only with overwrite.
func WriteLock(ctx context.Context, hub *kube.Server, wanted *v1alpha1.Lock, overwrite bool) error {
	// A misspelt cluster would leave the real one open. Someone who may only lock cannot check that.
	for _, name := range wanted.Spec.ClusterNames {
		if _, err := hub.Cluster(ctx, name); err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	// The right to create is enough for a new one.
	err := hub.Create(ctx, wanted.DeepCopy())
	if !apierrors.IsAlreadyExists(err) {
		return kube.OnHub("writing the Lock", err)
	}
	return put(ctx, hub, "Lock", wanted, func(stored *v1alpha1.Lock) (objection string) {
		if !overwrite && stored.Status.ExpiredGeneration != stored.Generation && !equality.Semantic.DeepEqual(stored.Spec, wanted.Spec) {
			objection = saysSomethingElse
		}
		stored.Spec = wanted.Spec
		return objection
	})
}
