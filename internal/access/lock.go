package access

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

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
	err := hub.Create(ctx, wanted.DeepCopy())
	if !apierrors.IsAlreadyExists(err) {
		return kube.OnHub("writing the Lock", err)
	}
	taken := fmt.Errorf("the Lock %q exists and says something else; choose another name, or replace it with --overwrite", wanted.Name)
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		stored := &v1alpha1.Lock{ObjectMeta: metav1.ObjectMeta{Name: wanted.Name}}
		_, err := controllerutil.CreateOrUpdate(ctx, hub, stored, func() error {
			if !overwrite && stored.Status.ExpiredGeneration != stored.Generation && !equality.Semantic.DeepEqual(stored.Spec, wanted.Spec) {
				return taken
			}
			stored.Spec = wanted.Spec
			return nil
		})
		return err
	})
	if errors.Is(err, taken) {
		return err
	}
	return kube.OnHub("writing the Lock", err)
}
