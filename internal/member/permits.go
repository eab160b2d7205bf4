package member

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetauth/fleetauth/internal/grant"
)

// reaskPeriod is the longest that an answer which lacks a name, or is in doubt, is reused.
const reaskPeriod = time.Second

// permits remembers what the member says that the impersonator may be. The member is asked, and not
// the reconciler, so that the answer is right on every replica and with no leader at all.
type permits struct {
	mu sync.Mutex
	// ServiceAccounts are allowed by a Role, so there is an answer for each namespace.
	byNamespace map[string]*permit
	byBinding   map[string]*pruning
}

type permit struct {
	turn   turn
	answer atomic.Pointer[answer]
}

type answer struct {
	allowed  sets.Set[grant.Subject]
	revision uint64
	// since is when this revision was first asked about.
	since, askedAt time.Time
	doubted        atomic.Bool
}

func (p *permits) of(identity grant.Identity) (*permit, string) {
	namespace := cmp.Or(grant.User(identity.User).RBAC().Namespace, metav1.NamespaceDefault)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byNamespace == nil {
		p.byNamespace = map[string]*permit{}
	}
	if p.byNamespace[namespace] == nil {
		p.byNamespace[namespace] = &permit{turn: make(turn, 1)}
	}
	return p.byNamespace[namespace], namespace
}

// serves reports whether an answer can be used for an identity. One that lacks a name is soon asked
// for again, since the reconciler is probably writing it, and less often the longer it stays away.
func (a *answer) serves(identity grant.Identity, revision uint64) bool {
	if a == nil || a.revision < revision {
		return false
	}
	lacks := func(group string) bool { return !a.allowed.Has(grant.Group(group)) }
	if !a.allowed.Has(grant.User(identity.User)) || slices.ContainsFunc(identity.Groups, lacks) {
		return time.Since(a.askedAt) < min(reaskPeriod, a.askedAt.Sub(a.since)/4)
	}
	return !a.doubted.Load() || time.Since(a.askedAt) < reaskPeriod
}

// Narrow returns the part of a decision's identity that the member is ready for, and whether any is
// left. Revision must grow whenever the grants on the member change.
func (c *Connection) Narrow(ctx context.Context, cluster grant.Cluster, decision grant.Decision, revision uint64) (grant.Identity, bool, error) {
	identity := decision.Identity
	for _, binding := range decision.FleetBindings {
		if pruned, failure := c.pruned(ctx, cluster, binding); failure != nil {
			return grant.Identity{}, false, failure
		} else if !pruned {
			identity.Groups = slices.DeleteFunc(slices.Clone(identity.Groups), func(group string) bool { return group == grant.BindingGroupPrefix+binding.Name })
		}
	}
	p, namespace := c.permits.of(identity)
	a := p.answer.Load()
	if !a.serves(identity, revision) {
		var failure *Failure
		if a, failure = c.ask(ctx, p, namespace, revision); failure != nil {
			return grant.Identity{}, false, failure
		}
	}
	narrowed, left := identity.Within(a.allowed.Has)
	return narrowed, left, nil
}

// Doubt notes that the member refused a request that was sent as an identity. The cause may be that
// the impersonator has lost a right.
func (c *Connection) Doubt(identity grant.Identity) {
	p, _ := c.permits.of(identity)
	if a := p.answer.Load(); a != nil {
		a.doubted.Store(true)
	}
}

func (c *Connection) ask(ctx context.Context, p *permit, namespace string, revision uint64) (*answer, *Failure) {
	const doing = "asking what the impersonator may do"
	arrived := time.Now()
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if err := p.turn.take(ctx); err != nil {
		return nil, c.explain(c.Impersonator, doing, err)
	}
	defer p.turn.release()
	previous := p.answer.Load()
	if previous != nil && previous.revision >= revision && previous.askedAt.After(arrived) {
		return previous, nil
	}
	a := &answer{allowed: sets.New[grant.Subject](), revision: revision, askedAt: time.Now()}
	a.since = a.askedAt
	if previous != nil && previous.revision >= revision {
		a.revision, a.since = previous.revision, previous.since
	}
	review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}
	err := c.Impersonator.client.Post().AbsPath("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews").Body(review).Do(ctx).Into(review)
	if err != nil {
		return nil, c.explain(c.Impersonator, doing, err)
	}
	for _, rule := range review.Status.ResourceRules {
		a.allowed.Insert(grant.Impersonable(namespace, []rbacv1.PolicyRule{{Verbs: rule.Verbs, Resources: rule.Resources, ResourceNames: rule.ResourceNames}})...)
	}
	p.answer.Store(a)
	return a, nil
}
