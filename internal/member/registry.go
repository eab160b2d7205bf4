package member

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// Registry holds one Connection for each Cluster. It reads a Secret only when a Cluster names it,
// and again only when told that it changed.
type Registry struct {
	hub client.Reader

	mu      sync.RWMutex
	entries map[string]*entry
	readers map[types.NamespacedName]sets.Set[string]
	notify  func(cluster string)
}

type entry struct {
	// epoch counts the changes to the Secrets, so that one during a load is not lost.
	epoch  atomic.Uint64
	loaded atomic.Pointer[loaded]
	turn   turn
	// secrets is guarded by the registry's lock.
	secrets []types.NamespacedName
}

type loaded struct {
	spec       v1alpha1.ClusterSpec
	epoch      uint64
	connection *Connection
	err        error
}

// turn is a lock that a caller can give up waiting for.
type turn chan struct{}

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) release() { <-t }

// NewRegistry returns a registry that reads Secrets with hub, which must not be a cache.
func NewRegistry(hub client.Reader) *Registry {
	return &Registry{hub: hub, entries: map[string]*entry{}, readers: map[types.NamespacedName]sets.Set[string]{}, notify: func(string) {}}
}

// OnChange sets the function that hears of each Cluster whose Secret has changed. It must not block.
func (r *Registry) OnChange(notify func(cluster string)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notify = notify
}

// Connect returns a Cluster's connection without dialling the member. The error is a *Failure if
// the spec or a Secret is at fault, and lasts until one of them changes.
func (r *Registry) Connect(ctx context.Context, cluster *v1alpha1.Cluster) (*Connection, error) {
	e := r.entry(cluster.Name)
	if l := e.current(cluster); l != nil {
		return l.connection, l.err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := e.turn.take(ctx); err != nil {
		return nil, fmt.Errorf("reading the Cluster's Secrets from the hub: %w", err)
	}
	defer e.turn.release()
	if l := e.current(cluster); l != nil {
		return l.connection, l.err
	}
	r.mu.Lock()
	r.track(cluster.Name, e, cluster.Spec.SecretRef.Key(), cluster.Spec.ImpersonatorSecretRef.Key())
	r.mu.Unlock()

	var previous *Connection
	if l := e.loaded.Load(); l != nil {
		previous = l.connection
	}
	next := &loaded{spec: cluster.Spec, epoch: e.epoch.Load()}
	next.connection, next.err = r.load(ctx, &cluster.Spec, previous)
	if failure := (*Failure)(nil); next.err != nil && !errors.As(next.err, &failure) {
		return nil, next.err
	}
	if previous != nil && (next.connection == nil || next.connection.pool != previous.pool) {
		previous.pool.close()
	}
	e.loaded.Store(next)
	return next.connection, next.err
}

func (e *entry) current(cluster *v1alpha1.Cluster) *loaded {
	if l := e.loaded.Load(); l != nil && l.epoch == e.epoch.Load() && l.spec == cluster.Spec {
		return l
	}
	return nil
}

func (r *Registry) load(ctx context.Context, spec *v1alpha1.ClusterSpec, previous *Connection) (*Connection, error) {
	var secrets [2]corev1.Secret
	for i, ref := range []v1alpha1.SecretReference{spec.SecretRef, spec.ImpersonatorSecretRef} {
		if err := r.hub.Get(ctx, ref.Key(), &secrets[i]); apierrors.IsNotFound(err) {
			return nil, badCredentials(v1alpha1.ReasonSecretNotFound,
				fmt.Sprintf("Secret %s does not exist on the hub; create it, or run `kubectl fleetauth join`", ref.Key()))
		} else if err != nil {
			return nil, fmt.Errorf("reading Secret %s from the hub: %w", ref.Key(), err)
		}
	}
	return newConnection(spec, &secrets[0], &secrets[1], previous)
}

func (r *Registry) entry(cluster string) *entry {
	r.mu.RLock()
	e := r.entries[cluster]
	r.mu.RUnlock()
	if e != nil {
		return e
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entries[cluster] == nil {
		r.entries[cluster] = &entry{turn: make(turn, 1)}
	}
	return r.entries[cluster]
}

func (r *Registry) track(cluster string, e *entry, secrets ...types.NamespacedName) {
	for _, secret := range e.secrets {
		if r.readers[secret].Delete(cluster).Len() == 0 {
			delete(r.readers, secret)
		}
	}
	e.secrets = secrets
	for _, secret := range secrets {
		r.readers[secret] = r.readers[secret].Union(sets.New(cluster))
	}
}

// SecretChanged makes the Clusters that name a Secret read it again.
func (r *Registry) SecretChanged(secret types.NamespacedName) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for cluster := range r.readers[secret] {
		if e := r.entries[cluster]; e != nil {
			e.epoch.Add(1)
			r.notify(cluster)
		}
	}
}

// Forget drops a Cluster's tokens and idle connections.
func (r *Registry) Forget(cluster string) {
	r.mu.Lock()
	e := r.entries[cluster]
	if e != nil {
		r.track(cluster, e)
		delete(r.entries, cluster)
	}
	r.mu.Unlock()
	if e != nil {
		if l := e.loaded.Load(); l != nil && l.connection != nil {
			l.connection.pool.close()
		}
	}
}
