package access

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/kube"
)

// failureThreshold is short, because whoever breaks glass needs to hear of a failure at once.
const failureThreshold = 2 * time.Second

// Write creates a FleetBinding. It replaces one that says something else only with overwrite.
func Write(ctx context.Context, hub client.Client, wanted *v1alpha1.FleetBinding, overwrite bool) error {
	return put(ctx, hub, "FleetBinding", wanted, func(stored *v1alpha1.FleetBinding) (objection string) {
		if stored.ResourceVersion != "" && !overwrite {
			objection = difference(wanted.Spec, stored)
		}
		stored.Spec = wanted.Spec
		return objection
	})
}

const saysSomethingElse = "says something else"

// put creates or updates an object. Its edit says why the object that it was given may not be replaced, if so.
func put[T client.Object](ctx context.Context, hub client.Client, kind string, wanted T, edit func(stored T) (objection string)) error {
	var taken error
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		stored := wanted.DeepCopyObject().(T)
		_, err := controllerutil.CreateOrUpdate(ctx, hub, stored, func() error {
			if objection := edit(stored); objection != "" {
				taken = fmt.Errorf("the %s %q exists and %s; choose another name, or replace it with --overwrite", kind, wanted.GetName(), objection)
			}
			return taken
		})
		return err
	})
	if taken != nil {
		return taken
	}
	return kube.OnHub("writing the "+kind, err)
}

// difference is empty if a spec is that of a stored binding, or grants an expired one for a new term.
func difference(spec v1alpha1.FleetBindingSpec, stored *v1alpha1.FleetBinding) string {
	end := spec.ExpiresAt
	spec.ExpiresAt = stored.Spec.ExpiresAt
	switch {
	case !equality.Semantic.DeepEqual(spec, stored.Spec):
		return saysSomethingElse
	case end.Equal(stored.Spec.ExpiresAt), end != nil && !grant.ParseFleetBinding(stored).Live(time.Now()):
		return ""
	}
	return "differs only in its expiry, which is " + Expiry(stored.Spec.ExpiresAt)
}

// Await waits until a FleetBinding is bound in every cluster, or has failed in one.
func Await(ctx context.Context, hub *kube.Server, name string, waiter kube.Waiter) (status v1alpha1.FleetBindingStatus, err error) {
	fineAt := time.Now()
	err = waiter.Await(ctx, "FleetBinding "+name, func() (string, error) {
		binding := &v1alpha1.FleetBinding{}
		if err := hub.Get(ctx, client.ObjectKey{Name: name}, binding); err != nil {
			return "", kube.OnHub("reading the FleetBinding", err)
		}
		status = binding.Status
		switch ready := kube.CurrentReady(binding.Status.Conditions, binding.Generation); {
		case ready == nil || ready.Reason == v1alpha1.ReasonProgressing:
			fineAt = time.Now()
			return "it is not bound everywhere yet", nil
		case ready.Status == metav1.ConditionTrue:
			return "", nil
		case time.Since(fineAt) > failureThreshold:
			return "", errNotBound(binding, ready)
		default:
			return ready.Message, nil
		}
	})
	if errors.Is(err, kube.ErrTimeout) {
		err = fmt.Errorf("%w; it is written, and stays", err)
	}
	return status, err
}

func errNotBound(binding *v1alpha1.FleetBinding, ready *metav1.Condition) error {
	if ready.Reason == v1alpha1.ReasonNoClustersMatched {
		return fmt.Errorf("the FleetBinding is written, but %s\nCorrect it with --overwrite, or run: kubectl delete fleetbinding %s", ready.Message, binding.Name)
	}
	causes := []string{ready.Message}
	for i, failure := range binding.Status.Failures {
		// The condition's message is the first failure.
		if i > 0 {
			causes = append(causes, strings.TrimPrefix(failure.Cluster+": "+failure.Message, ": "))
		}
	}
	extent := "in no cluster"
	if status := binding.Status; status.ClustersSynced > 0 {
		extent = fmt.Sprintf("in only %d of %d clusters", status.ClustersSynced, status.ClustersMatched)
	}
	return fmt.Errorf("the FleetBinding is written, but bound in full %s:\n  %s\n"+
		"It applies wherever it can. Fix the cause, correct it with --overwrite, or run: kubectl delete fleetbinding %s",
		extent, strings.Join(causes, "\n  "), binding.Name)
}
