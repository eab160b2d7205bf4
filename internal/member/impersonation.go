package member

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/singleflight"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/lru"

	"github.com/fleetauth/fleetauth/internal/grant"
)

const (
	// reaskPeriod is the longest that an answer which lacks a name is reused.
	reaskPeriod = time.Second
	// maxAnswers bounds the cache of one member.
	maxAnswers = 256

	rulesReviewPath = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
)

// impersonationCache caches what the member says that the impersonator may be. The member is asked, and not
// the reconciler, so that the answer is right on every replica and with no leader at all. It is no
// source of rights: too little in it narrows a request, and too much makes the member refuse one.
type impersonationCache struct {
	// answers holds the users and groups under "", and each namespace's ServiceAccounts under its name.
	answers *lru.Cache
	asking  singleflight.Group
}

type answer struct {
	allowed       sets.Set[grant.Subject]
	grantsVersion uint64
	// since is when this version of the grants was first asked about.
	since, askedAt time.Time
}

func (p *impersonationCache) get(namespace string) *answer {
	cached, _ := p.answers.Get(namespace)
	a, _ := cached.(*answer)
	return a
}

// recent reports whether an answer that lacks a name can be reused. The reconciler is probably writing
// that name, so the member is asked again soon, and less often the longer the name stays away.
func (a *answer) recent(grantsVersion uint64) bool {
	return a.grantsVersion >= grantsVersion && time.Since(a.askedAt) < min(reaskPeriod, a.askedAt.Sub(a.since)/4)
}

// Permitted returns a function that says which names of a caller's identity the member lets the
// impersonator be. The version must grow whenever the grants on the member change.
func (c *Connection) Permitted(ctx context.Context, caller string, identity grant.UserInfo, grantsVersion uint64) (func(grant.Subject) bool, error) {
	user := grant.User(identity.User)
	namespace := user.RBAC().Namespace
	general, err := c.answer(ctx, "", grantsVersion, func(allowed sets.Set[grant.Subject]) bool {
		// AddUser sees to a prefixed name.
		hasUser := namespace != "" || allowed.Has(user) || identity.User != caller && allowed.Has(grant.User(grant.GroupMember))
		return hasUser && !slices.ContainsFunc(identity.Groups, func(group string) bool { return !allowed.Has(grant.Group(group)) })
	})
	if err != nil {
		return nil, err
	} else if namespace == "" {
		return general.Has, nil
	}
	accounts, err := c.answer(ctx, namespace, grantsVersion, func(allowed sets.Set[grant.Subject]) bool { return allowed.Has(user) })
	return func(subject grant.Subject) bool { return general.Has(subject) || accounts.Has(subject) }, err
}

// Refused drops the answers that said that the impersonator could be an identity.
func (c *Connection) Refused(identity grant.UserInfo) {
	c.impersonation.answers.Remove("")
	c.impersonation.answers.Remove(grant.User(identity.User).RBAC().Namespace)
}

func (c *Connection) answer(ctx context.Context, namespace string, grantsVersion uint64, complete func(sets.Set[grant.Subject]) bool) (sets.Set[grant.Subject], error) {
	cached := c.impersonation.get(namespace)
	if cached != nil && (complete(cached.allowed) || cached.recent(grantsVersion)) {
		return cached.allowed, nil
	}
	fresh, err := c.ask(ctx, namespace, grantsVersion)
	if a := cmp.Or(fresh, cached); a != nil {
		return a.allowed, nil
	}
	return nil, err
}

// ask returns an answer that is newer than the call. Callers share one request, which none of them can cancel.
func (c *Connection) ask(ctx context.Context, namespace string, grantsVersion uint64) (*answer, error) {
	for arrived := time.Now(); ; {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case result := <-c.impersonation.asking.DoChan(namespace, func() (any, error) { return c.review(context.WithoutCancel(ctx), namespace, grantsVersion) }):
			if a, _ := result.Val.(*answer); result.Err != nil || !a.askedAt.Before(arrived) {
				return a, result.Err
			}
		}
	}
}

func (c *Connection) review(ctx context.Context, namespace string, grantsVersion uint64) (*answer, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	a := &answer{allowed: sets.New[grant.Subject](), grantsVersion: grantsVersion, askedAt: time.Now()}
	a.since = a.askedAt
	if previous := c.impersonation.get(namespace); previous != nil && previous.grantsVersion >= grantsVersion {
		a.grantsVersion, a.since = previous.grantsVersion, previous.since
	}
	// A review needs a namespace. In kube-system no tenant can add rules to the answer.
	review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: cmp.Or(namespace, metav1.NamespaceSystem)}}
	as := c.Tokens().Impersonator
	err := contain(func() (err error) {
		review, err = read(ctx, c.call(as, http.MethodPost, rulesReviewPath).Body(review), review)
		return err
	})
	if err != nil {
		return nil, c.explain(as, "asking what the impersonator may do", err)
	}
	for _, rule := range review.Status.ResourceRules {
		for _, subject := range grant.Impersonable(namespace, []rbacv1.PolicyRule{{Verbs: rule.Verbs, Resources: rule.Resources, ResourceNames: rule.ResourceNames}}) {
			// A member cannot fill the cache with more accounts than grants may name.
			if subject.RBAC().Namespace == namespace && (namespace == "" || a.allowed.Len() < grant.MaxSubjects) {
				a.allowed.Insert(subject)
			}
		}
	}
	c.impersonation.answers.Add(namespace, a)
	return a, nil
}
