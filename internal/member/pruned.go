package member

import (
	"context"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
)

// pruneWait is how long the first requests after an edit wait for the reconciler to catch up.
const pruneWait = time.Second

// pruning remembers whether a member binds one FleetBinding's group to nothing but its present roles.
// A group keeps its name through an edit. Sent too early, it would give a subject who was added in
// that edit the roles that the edit took away.
type pruning struct {
	turn    turn
	verdict atomic.Pointer[verdict]
}

type verdict struct {
	revision grant.Revision
	// pruned is the answer; it is only presumed if the manager may not list bindings.
	pruned, presumed bool
	// verified is the last spec for which the member was seen to be pruned.
	verified       *grant.FleetBinding
	since, askedAt time.Time
}

func (v *verdict) serves(binding *grant.FleetBinding) bool {
	if v == nil || v.revision != binding.Revision {
		return false
	}
	recent := time.Since(v.askedAt) < reaskPeriod
	if v.presumed {
		return recent
	}
	return v.pruned || recent && v.askedAt.Sub(v.since) >= pruneWait
}

func (p *permits) pruningOf(binding *grant.FleetBinding) *pruning {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byBinding == nil {
		p.byBinding = map[string]*pruning{}
	}
	if p.byBinding[binding.Name] == nil {
		p.byBinding[binding.Name] = &pruning{turn: make(turn, 1)}
	}
	return p.byBinding[binding.Name]
}

func (c *Connection) pruned(ctx context.Context, cluster grant.Cluster, binding *grant.FleetBinding) (bool, *Failure) {
	const doing = "listing a FleetBinding's bindings"
	p := c.permits.pruningOf(binding)
	if v := p.verdict.Load(); v.serves(binding) {
		return v.pruned, nil
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if err := p.turn.take(ctx); err != nil {
		return false, c.explain(c.Manager, doing, err)
	}
	defer p.turn.release()
	v := p.verdict.Load()
	for !v.serves(binding) {
		next := &verdict{revision: binding.Revision, since: time.Now()}
		if v != nil {
			next.verified = v.verified
			if v.revision == binding.Revision && !v.presumed {
				next.since = v.since
				time.Sleep(min(v.askedAt.Sub(v.since)/2, pruneWait/10))
			}
		}
		switch inventory, err := c.bindingsOf(ctx, binding.Name); {
		case apierrors.IsForbidden(err):
			// A manager that has lost its rights must not cost callers a FleetBinding that has lost none.
			next.pruned, next.presumed = binding.KeepsRolesOf(next.verified), true
		case err != nil:
			return false, c.explain(c.Manager, doing, err)
		case !binding.ExceededIn(cluster, inventory):
			next.pruned, next.verified = true, binding
		}
		next.askedAt = time.Now()
		v = next
		p.verdict.Store(v)
	}
	return v.pruned, nil
}

// bindingsOf returns a FleetBinding's bindings in the member, and the namespaces if it has any in one.
func (c *Connection) bindingsOf(ctx context.Context, name string) (*grant.Inventory, error) {
	found := Mirror{inventory: emptyInventory()}
	namespaced := false
	for _, kind := range []grant.Kind{grant.ClusterRoleBinding, grant.RoleBinding} {
		request := at(c.Manager.client.Get(), grant.Key{Kind: kind}).Param("labelSelector", v1alpha1.LabelFleetBinding+"="+name)
		if err := each(ctx, request, func(object grant.APIObject) { namespaced = found.put(object) && kind == grant.RoleBinding }); err != nil {
			return nil, err
		}
	}
	if !namespaced {
		return &found.inventory, nil
	}
	return &found.inventory, each(ctx, c.Manager.client.Get().AbsPath(corePath, "namespaces"), func(object grant.APIObject) { found.put(object) })
}
