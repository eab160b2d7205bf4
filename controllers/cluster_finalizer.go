package controllers

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/index"
	"github.com/fleetauth/fleetauth/internal/member"
)

const labelled = "the roles and bindings labelled " + v1alpha1.ManagedBy + "=" + v1alpha1.ByReconciler

// finalize lets a deleted Cluster go once the member has confirmed that its RBAC is gone.
func (r *ClusterReconciler) finalize(ctx context.Context, c *cluster) (result, error) {
	c.stopHealthCheck()
	var err error
	switch {
	case !controllerutil.ContainsFinalizer(c, v1alpha1.ClusterFinalizer):
	case c.Status.Identity == "":
		// Nothing is written before an identity is recorded.
	case c.Spec.Orphans():
		why := "its deletionPolicy is Orphan"
		if c.Spec.Suspend {
			why = "it is suspended"
		}
		r.event(c.Cluster, corev1.EventTypeWarning, "LeftInMember", why+", so the operator leaves in the member its two accounts, and "+r.staleObjects(ctx, c.Cluster))
	default:
		err = r.clear(ctx, c.Cluster)
	}
	if failure := (*member.Failure)(nil); errors.As(err, &failure) {
		stuck := *failure
		stuck.Message = "the member's RBAC is not removed yet (to let go and leave it there, set spec.deletionPolicy to Orphan): " + failure.Message
		return result{stage: blocked, failure: &stuck, retry: true}, nil
	} else if err != nil {
		return result{}, err
	}
	return result{stage: released}, r.editFinalizer(ctx, c, controllerutil.RemoveFinalizer)
}

func (r *ClusterReconciler) clear(ctx context.Context, cluster *v1alpha1.Cluster) error {
	// A member that drags the work out must not hold up a change of spec, such as to Orphan.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	name, generation := cluster.Name, cluster.Generation
	stopIfChanged := func(index.Event) {
		if latest, _ := r.Index.Member(name); latest.Object == nil || latest.Object.Generation != generation {
			cancel()
		}
	}
	r.Index.Subscribe(ctx, stopIfChanged)
	stopIfChanged(index.Event{})
	connection, err := r.Registry.Connect(ctx, cluster)
	if err != nil {
		return err
	}
	identity, failure := connection.Identity(ctx)
	if failure == nil && r.register(cluster.Name, identity) == cluster.Name {
		failure = connection.RemoveAll(ctx)
	}
	if failure != nil {
		return failure
	}
	if identity != cluster.Status.Identity {
		r.reportAbandoned(cluster, cluster.Status.Identity)
	}
	return nil
}

// reportAbandoned says that a Cluster no longer leads to a member that it wrote to.
func (r *ClusterReconciler) reportAbandoned(cluster *v1alpha1.Cluster, identity string) {
	r.event(cluster, corev1.EventTypeWarning, "LeftInMember", fmt.Sprintf("the former member, whose identity is %s, keeps %s", identity, labelled))
}

func (r *ClusterReconciler) staleObjects(ctx context.Context, cluster *v1alpha1.Cluster) string {
	// A Cluster is often orphaned because its member is dead, so the list is not waited for.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	connection, err := r.Registry.Connect(ctx, cluster)
	if err != nil {
		return labelled
	}
	deletions, failure := connection.StaleObjects(ctx)
	if failure != nil {
		return labelled
	}
	keys := make([]string, len(deletions))
	for i, deletion := range deletions {
		keys[i] = deletion.String()
	}
	return connection.Redact(labelled + ": " + strings.Join(keys, ", "))
}
