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

// HubHealth tracks whether the informers still hear the hub. An informer does not say so itself: cut
// off, it serves its last state for ever. A contact is a read that the hub answered from its storage
// while every informer had a watch open.
type HubHealth struct {
	informers, watching atomic.Int32
	last                atomic.Pointer[time.Time]
}

func (c *HubHealth) recent() bool {
	last := c.last.Load()
	return last != nil && time.Since(*last) < MaxStaleness
}

// Run makes contact by calling read, until the context ends. Read should share its connection with
// the informers, so that it fails when that connection is silently dead.
func (c *HubHealth) Run(ctx context.Context, read func(context.Context) error) {
	for wasWatching := false; ctx.Err() == nil; {
		pause, began, watching := retryPeriod, time.Now(), c.watching.Load() >= c.informers.Load()
		// One pause after the last watch opens lets the index work through the list before it.
		if watching && wasWatching {
			bounded, cancel := context.WithTimeout(ctx, heartbeatPeriod)
			if read(bounded) == nil {
				c.last.Store(&began)
				pause = heartbeatPeriod
			}
			cancel()
		}
		wasWatching = watching && pause == retryPeriod
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// NewInformer makes an informer whose watches count toward contact. It is for cache.Options.
func (c *HubHealth) NewInformer(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	c.informers.Add(1)
	_, metadataOnly := kind.(*metav1.PartialObjectMetadata)
	hub := &retryingSource{health: c, hub: toolscache.ToListerWatcherWithContext(source), streamsLists: metadataOnly}
	hub.ListWithContextFunc, hub.WatchFuncWithContext = hub.list, hub.watch
	return toolscache.NewSharedIndexInformer(hub, kind, resync, indexers)
}

// retryingSource waits out an outage of the hub. An informer's own backoff grows to a minute, and
// the gateway would stay closed that long after the hub came back.
type retryingSource struct {
	toolscache.ListWatch
	health       *HubHealth
	hub          toolscache.ListerWatcherWithContext
	streamsLists bool
	// justListed holds from a list until the next watch; suspect, from a slow watch until the next list.
	justListed, suspect atomic.Bool
}

// IsWatchListSemanticsUnSupported makes a grant's informer list before it watches, so that an open
// watch means that it has caught up. Secrets are streamed, so that each is stripped as it arrives.
func (s *retryingSource) IsWatchListSemanticsUnSupported() bool { return !s.streamsLists }

func (s *retryingSource) list(ctx context.Context, options metav1.ListOptions) (list runtime.Object, err error) {
	// Any other version could be answered from a cache that still holds a revoked grant.
	options.ResourceVersion = ""
	s.justListed.Store(true)
	s.suspect.Store(false)
	untilAnswered(ctx, func() error {
		list, err = s.hub.ListWithContext(ctx, options)
		return err
	})
	return list, err
}

func (s *retryingSource) watch(ctx context.Context, options metav1.ListOptions) (opened watch.Interface, err error) {
	tries, began := 0, time.Now()
	untilAnswered(ctx, func() error {
		tries++
		opened, err = s.hub.WatchWithContext(ctx, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	// The client hides some outages behind retries of its own, each of which waits a second.
	if time.Since(began) >= time.Second {
		s.suspect.Store(true)
	}
	// After an outage the hub may have been restored from a backup. It would accept a watch from a
	// version that it has not reached, and say nothing until it had.
	if streamed, listed := options.SendInitialEvents != nil, s.justListed.Swap(false); streamed {
		s.suspect.Store(false)
	} else if tries > 1 || s.suspect.Load() && !listed {
		opened.Stop()
		return nil, apierrors.NewResourceExpired("the hub was away")
	}
	s.health.watching.Add(1)
	return countedWatch{opened, sync.OnceFunc(func() { s.health.watching.Add(-1) })}, nil
}

func untilAnswered(ctx context.Context, try func() error) {
	_ = wait.PollUntilContextCancel(ctx, 2*retryPeriod, true, func(context.Context) (bool, error) { return !outage(try()), nil })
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
