package operator

import (
	"context"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=fleetauth-system,resources=leases,verbs=get;create;update

// LeaseName names the Lease that the leader holds.
const LeaseName = "fleetauth"

// lead runs work whenever this replica is the leader. It stands for election again after losing the
// lease, where controller-runtime's own election would exit and take the gateway's streams with it.
func lead(ctx context.Context, config *rest.Config, options Options, work func(context.Context) error) error {
	if !options.LeaderElect {
		return work(ctx)
	}
	config = rest.CopyConfig(config)
	config.Timeout = 3 * time.Second
	leases, err := coordinationv1.NewForConfig(config)
	if err != nil {
		return err
	}
	host, _ := os.Hostname()
	identity := host + "_" + string(uuid.NewUUID())
	for ctx.Err() == nil && err == nil {
		err = serveTerm(ctx, work, &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: options.Namespace, Name: LeaseName}, Client: leases,
			LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
		})
	}
	return err
}

// release frees the lease if this replica still holds it. If that fails, the lease runs out by itself.
func release(ctx context.Context, lock resourcelock.Interface) {
	if held, _, err := lock.Get(ctx); err == nil && held.HolderIdentity == lock.Identity() {
		held.HolderIdentity, held.LeaseDurationSeconds = "", 1
		_ = lock.Update(ctx, *held)
	}
}

// serveTerm waits for the lease, and gives it up only after work has stopped. The elector's own
// ReleaseOnCancel also acts when a renewal fails, before work has been told to stop.
func serveTerm(ctx context.Context, work func(context.Context) error, lock resourcelock.Interface) error {
	terms := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { terms <- term }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	resigned := make(chan struct{})
	go func() {
		defer close(resigned)
		elector.Run(election)
	}()
	defer func() {
		resign()
		<-resigned
		release(context.WithoutCancel(ctx), lock)
	}()
	select {
	case <-ctx.Done():
		return nil
	case term := <-terms:
		working, stop := context.WithCancel(ctx)
		defer stop()
		context.AfterFunc(term, stop)
		return work(working)
	}
}
