package controllers

import (
	"context"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/member"
)

// errPending says that there is nothing to report yet, and that a wake-up is on its way.
var errPending = errors.New("pending")

// ClusterReconciler keeps each member's RBAC equal to what the grants call for.
type ClusterReconciler struct {
	Fleet
	outcomes *outcomes
	claims   *claims

	// These are set when the term begins.
	queue   queue
	monitor func(name string, connection *member.Connection, wasReachable bool) *member.Monitor

	mu     sync.Mutex
	states map[string]*clusterState
}

// Reconcile brings one member up to date, and then its Cluster's status.
func (r *ClusterReconciler) Reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	known, found := r.Index.Member(name)
	if !found {
		r.forget(name)
		return reconcile.Result{}, nil
	}
	cluster := known.Object.DeepCopy()
	p := &pass{cluster: cluster, published: cluster.Status.DeepCopy(), state: r.state(cluster)}
	if !cluster.DeletionTimestamp.IsZero() {
		return reconcile.Result{}, r.finalize(ctx, p)
	}
	if err := r.editFinalizer(ctx, cluster, controllerutil.AddFinalizer); err != nil {
		return reconcile.Result{}, err
	}
	p.changedAt = p.state.changedAt.Swap(nil)
	err := r.converge(ctx, p)
	if p.changedAt != nil {
		p.state.changedAt.Store(p.changedAt)
	}
	r.wakeAt(p)
	var failure *member.Failure
	if errors.Is(err, errPending) {
		return reconcile.Result{}, nil
	} else if err != nil && !errors.As(err, &failure) {
		return reconcile.Result{}, err
	}
	r.recordOutcomes(p, failure)
	if err := r.publish(ctx, p, failure); err != nil {
		return reconcile.Result{}, err
	}
	// Only a failed write backs off. Any other failure waits for its Secret, its spec or its probe.
	return reconcile.Result{}, p.retry
}

// converge returns a *member.Failure for what belongs in the status.
func (r *ClusterReconciler) converge(ctx context.Context, p *pass) error {
	health, err := r.observe(ctx, p)
	if err == nil {
		err = r.recordIdentity(ctx, p, health)
	}
	p.roster = r.Index.Roster(grant.ClusterOf(p.cluster), r.Clock.Now())
	p.cluster.Status.IgnoredSubjects = p.roster.IgnoredSubjects()
	p.wakeBy(p.roster.Until)
	if failure := (*member.Failure)(nil); errors.As(err, &failure) {
		r.noteOverdueRenewal(p)
	}
	if err != nil {
		return err
	}
	if p.cluster.Spec.Suspend {
		err = notSynced(v1alpha1.ReasonSuspended, "nothing is written to the member; set spec.suspend to false to resume")
	} else {
		err = r.sync(ctx, p, health.Mirror)
	}
	r.renew(ctx, p)
	return err
}

// observe answers from the member's monitor, which it restarts when the connection has changed.
func (r *ClusterReconciler) observe(ctx context.Context, p *pass) (*member.Health, error) {
	connection, err := r.Registry.Connect(ctx, p.cluster)
	if failure := (*member.Failure)(nil); errors.As(err, &failure) {
		p.state.stopMonitor()
		p.cluster.Status.TokenExpiry = nil
	}
	if err != nil {
		return nil, err
	}
	p.connection = connection
	p.cluster.Status.TokenExpiry = tokenExpiry(connection)
	if p.state.monitor == nil || p.state.monitor.Connection != connection {
		p.state.stopMonitor()
		reachable := meta.IsStatusConditionTrue(p.published.Conditions, v1alpha1.ConditionReachable)
		p.state.monitor = r.monitor(p.cluster.Name, connection, reachable && p.published.ObservedGeneration == p.cluster.Generation)
	}
	switch health := p.state.monitor.Health(); {
	case health == nil:
		return nil, errPending
	case health.Failure != nil:
		return nil, health.Failure
	default:
		return health, nil
	}
}

// recordIdentity puts the member's identity in the status before anything is written to it, so that
// a crash cannot leave RBAC in a member that no Cluster answers for.
func (r *ClusterReconciler) recordIdentity(ctx context.Context, p *pass, health *member.Health) error {
	status := &p.cluster.Status
	status.KubernetesVersion = health.Version
	if holder := r.claim(p.cluster.Name, health.Identity); holder != p.cluster.Name {
		status.Identity, status.Route, status.IsHub = "", "", false
		return notSynced(v1alpha1.ReasonDuplicateMember, fmt.Sprintf("this member is already the Cluster %q; delete one of the two", holder))
	}
	before, isHub := status.Identity, health.Identity == r.HubIdentity
	if before == health.Identity && status.IsHub == isHub && status.Route == p.cluster.Spec.Route() && status.Manager == health.Manager {
		return nil
	}
	status.Identity, status.IsHub, status.Route, status.Manager = health.Identity, isHub, p.cluster.Spec.Route(), health.Manager
	if err := r.Hub.Status().Update(ctx, p.cluster); err != nil {
		return err
	}
	p.published = p.cluster.Status.DeepCopy()
	if before != "" && before != health.Identity {
		p.state.settled = nil
		r.event(p.cluster, corev1.EventTypeWarning, "MemberAdopted",
			fmt.Sprintf("another cluster answers at this endpoint and is adopted: its identity is %s, not %s", health.Identity, before))
		r.reportAbandoned(p.cluster, before)
	}
	return nil
}

func (r *ClusterReconciler) editFinalizer(ctx context.Context, cluster *v1alpha1.Cluster, edit func(client.Object, string) bool) error {
	before := &v1alpha1.Cluster{ObjectMeta: *cluster.ObjectMeta.DeepCopy(), TypeMeta: cluster.TypeMeta, Spec: cluster.Spec, Status: cluster.Status}
	if !edit(cluster, v1alpha1.ClusterFinalizer) {
		return nil
	}
	return r.Hub.Patch(ctx, cluster, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

func notSynced(reason, message string) *member.Failure {
	return &member.Failure{Condition: v1alpha1.ConditionSynced, Reason: reason, Message: message}
}
