package member

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
)

// A replica adds users to a member at once, up to userBurst times, and then once every userPeriod.
// That folds a crowd into few writes.
const (
	userBurst  = 10
	userPeriod = 750 * time.Millisecond
	// userRetry is how long nobody waits for a member that took no write.
	userRetry = 2 * time.Second
)

// userQueue holds the prefixed users who wait to be added to a member's list.
type userQueue struct {
	pace *rate.Limiter

	mu            sync.Mutex
	writing, next *userBatch
	retryAt       time.Time
}

type userBatch struct {
	users sets.Set[string]
	// done is closed when the member allows the users, or has failed to.
	done chan struct{}
	// deadline is when callers stop waiting for it.
	deadline time.Time
}

// AddUser asks the member to let the impersonator be a prefixed user. It returns when Permitted says
// so, or when the member has failed to take the write in time.
func (c *Connection) AddUser(ctx context.Context, user string) {
	if batch := c.queueUser(context.WithoutCancel(ctx), user); batch != nil {
		select {
		case <-batch.done:
		case <-ctx.Done():
		case <-time.After(time.Until(batch.deadline)):
		}
	}
}

func (c *Connection) queueUser(ctx context.Context, user string) *userBatch {
	q, now := &c.users, time.Now()
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case !grant.Listable(user) || now.Before(q.retryAt):
		return nil
	case q.writing != nil && (q.writing.users.Has(user) || now.After(q.writing.deadline)):
		return q.writing
	case q.next == nil:
		q.next = &userBatch{users: sets.New[string](), done: make(chan struct{}), deadline: now.Add(answerTimeout)}
		go c.writeBatch(ctx, q.writing)
	}
	q.next.users.Insert(user)
	return q.next
}

func (c *Connection) writeBatch(ctx context.Context, previous *userBatch) {
	q := &c.users
	if previous != nil {
		<-previous.done
	}
	time.Sleep(q.pace.Reserve().Delay())
	q.mu.Lock()
	batch := q.next
	q.writing, q.next = batch, nil
	q.mu.Unlock()

	err := contain(func() error { return c.listUsers(ctx, sets.List(batch.users)) })
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.writing = nil; err != nil {
		q.retryAt = time.Now().Add(userRetry)
		slog.Warn("a member took no new user, who goes on as "+grant.GroupMember, "endpoint", c.address.endpoint, "err", c.Redact(err.Error()))
	}
	close(batch.done)
}

// listUsers never creates the role, so it cannot undo the removal of a Cluster's RBAC.
func (c *Connection) listUsers(ctx context.Context, users []string) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	raced := func(err error) bool {
		var failure *Failure
		return errors.As(err, &failure) && failure.raced
	}
	err := retry.OnError(wait.Backoff{Steps: 8, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 2}, raced, func() error {
		role, err := readRBAC(ctx, c.rbac(c.Tokens().Manager, http.MethodGet, grant.UsersKey).Name(grant.UsersKey.Name), grant.UsersKey)
		if err != nil {
			return err
		}
		held := grant.Read(role, v1alpha1.ByReconciler)
		wanted := grant.UsersRole(held.Rules, users...)
		if held.Matches(wanted) {
			return nil
		}
		if _, failure := c.apply(ctx, grant.Write{Object: wanted, ResourceVersion: held.ResourceVersion}); failure != nil {
			return failure
		}
		return nil
	})
	if err != nil {
		return err
	}
	// The member's authorizer learns of the write a moment later.
	return wait.ExponentialBackoffWithContext(ctx, wait.Backoff{Steps: 10, Duration: 2 * time.Millisecond, Factor: 2}, func(ctx context.Context) (bool, error) {
		a, err := c.ask(ctx, "", 0)
		return err == nil && a.allowed.Has(grant.User(users[0])) && a.allowed.Has(grant.User(users[len(users)-1])), err
	})
}
