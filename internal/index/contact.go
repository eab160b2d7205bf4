package index

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

const (
	// MaxStaleness is how long the index is trusted after its last contact with the hub.
	MaxStaleness = 30 * time.Second

	heartbeatPeriod = 5 * time.Second
	retryPeriod     = 250 * time.Millisecond
)

// Contact tracks whether the informers still hear the hub. An informer does not say so itself: cut
// off, it serves its last state for ever. A contact is a read that the hub answered from its storage
// while every informer had a watch open.
type Contact struct {
	informers, watching atomic.Int32
	last                atomic.Pointer[time.Time]
}

func (c *Contact) recent() bool {
	last := c.last.Load()
	return last != nil && time.Since(*last) < MaxStaleness
}

// Run makes contact by calling read, until the context ends. Read should share its connection with
// the informers, so that it fails when that connection is silently dead.
func (c *Contact) Run(ctx context.Context, read func(context.Context) error) {
	for ctx.Err() == nil {
		pause, began := retryPeriod, time.Now()
		if c.watching.Load() >= c.informers.Load() {
			bounded, cancel := context.WithTimeout(ctx, heartbeatPeriod)
			if read(bounded) == nil {
				c.last.Store(&began)
				pause = heartbeatPeriod
			}
			cancel()
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// NewInformer makes an informer whose watches count toward contact. It is for cache.Options.
func (c *Contact) NewInformer(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	c.informers.Add(1)
	hub := toolscache.ToListerWatcherWithContext(source)
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: hub.ListWithContext,
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (opened watch.Interface, err error) {
			// An informer's own backoff grows to a minute, and the gateway would stay closed that
			// long after the hub came back. So an outage is waited out here.
			_ = wait.PollUntilContextCancel(ctx, 2*retryPeriod, true, func(context.Context) (bool, error) {
				opened, err = hub.WatchWithContext(ctx, options)
				return !outage(err), nil
			})
			if err != nil {
				return nil, err
			}
			c.watching.Add(1)
			return countedWatch{opened, sync.OnceFunc(func() { c.watching.Add(-1) })}, nil
		},
	}, kind, resync, indexers)
}

func outage(err error) bool {
	var answered apierrors.APIStatus
	return err != nil && (!errors.As(err, &answered) || apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err))
}

type countedWatch struct {
	watch.Interface
	closed func()
}

func (w countedWatch) Stop() {
	w.closed()
	w.Interface.Stop()
}
