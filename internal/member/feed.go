package member

import (
	"context"
	"maps"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/fleetauth/fleetauth/internal/grant"
)

// feed is the store of one reflector: it passes one kind's events to the mirror. A whole informer
// for each kind and member would hold every object, and several more goroutines.
type feed struct {
	mirror          *Mirror
	group, resource string
	// clear empties this kind's part of the inventory.
	clear func(*grant.Inventory)

	// These are guarded by the mirror's lock.
	listed       bool
	version      string
	err          error
	failingSince time.Time
}

func startMirror(ctx context.Context, connection *Connection, notify func()) *Mirror {
	m := &Mirror{connection: connection, notify: notify, started: time.Now(), inventory: emptyInventory()}
	// Errors reach the Cluster's status. A reflector's own log lines could hold what a server echoed.
	ctx, m.stop = context.WithCancel(klog.NewContext(ctx, logr.Discard()))
	var kinds []runtime.Object
	for _, kind := range grant.Kinds {
		kinds = append(kinds, kind.New())
		m.feeds = append(m.feeds, &feed{mirror: m, group: rbacPath, resource: kind.Resource(), clear: func(inventory *grant.Inventory) {
			maps.DeleteFunc(inventory.Ours, func(key grant.Key, _ grant.Stored) bool { return key.Kind == kind })
			maps.DeleteFunc(inventory.Others, func(key grant.Key, _ sets.Empty) bool { return key.Kind == kind })
		}})
	}
	kinds = append(kinds, &corev1.Namespace{})
	m.feeds = append(m.feeds, &feed{mirror: m, group: corePath, resource: "namespaces", clear: func(inventory *grant.Inventory) { clear(inventory.Namespaces) }})
	for i, f := range m.feeds {
		reflector := toolscache.NewReflectorWithOptions(&toolscache.ListWatch{ListWithContextFunc: f.list, WatchFuncWithContext: f.watch}, kinds[i], f,
			toolscache.ReflectorOptions{Name: f.resource, Backoff: &wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 5, Cap: 5 * time.Second}})
		go reflector.RunWithContext(ctx)
	}
	return m
}

func (f *feed) request(options metav1.ListOptions) *rest.Request {
	return f.mirror.connection.Manager.client.Get().AbsPath(f.group, f.resource).
		SpecificallyVersionedParams(&options, scheme.ParameterCodec, corev1.SchemeGroupVersion)
}

func (f *feed) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	// The default, "0", would accept a list from before the reconciler's own writes.
	options.ResourceVersion = ""
	list, err := f.request(options).Do(ctx).Get()
	if err != nil {
		f.note(err)
	}
	return list, err
}

func (f *feed) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	opened, err := f.request(options).Watch(ctx)
	f.note(err)
	return opened, err
}

// note keeps the first error of a run of them, and tells the reconciler when it starts or stops mattering.
func (f *feed) note(err error) {
	f.edit(func() bool {
		if err == nil {
			overdue := f.overdue()
			f.err = nil
			return overdue
		}
		if f.err == nil {
			f.err, f.failingSince = err, time.Now()
		}
		return f.overdue()
	})
}

func (f *feed) overdue() bool {
	return f.err != nil && (time.Since(f.failingSince) > patience || !f.listed && apierrors.IsForbidden(f.err))
}

func (f *feed) edit(change func() (news bool)) {
	f.mirror.mu.Lock()
	news := change()
	f.mirror.mu.Unlock()
	if news {
		f.mirror.notify()
	}
}

func (f *feed) event(item any, record func(grant.APIObject) bool) error {
	object := item.(grant.APIObject)
	f.edit(func() bool {
		f.version = object.GetResourceVersion()
		return record(object)
	})
	return nil
}

func (f *feed) Add(item any) error    { return f.event(item, f.mirror.put) }
func (f *feed) Update(item any) error { return f.event(item, f.mirror.put) }
func (f *feed) Delete(item any) error { return f.event(item, f.mirror.drop) }
func (f *feed) Resync() error         { return nil }

func (f *feed) Replace(items []any, version string) error {
	f.edit(func() bool {
		f.clear(&f.mirror.inventory)
		for _, item := range items {
			f.mirror.put(item.(grant.APIObject))
		}
		f.listed, f.version = true, version
		return true
	})
	return nil
}
