package gateway

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/index"
)

const (
	revalidatePeriod = 100 * time.Millisecond
	// requestAge bounds a request that is no stream, slow uploads and downloads too.
	requestAge = 5 * time.Minute
	// shortLife is how long a stream or an upload may last though the caller has lost one of several
	// grants. The short ones, such as most logs, then do not fail for a grant that they never needed.
	shortLife = 500 * time.Millisecond
	// statusTimeout is how long a request that is ended has to write its Status.
	statusTimeout = 200 * time.Millisecond
)

// openRequest is a request that is being proxied, with what it takes to decide on it again.
type openRequest struct {
	member   index.Member
	caller   grant.Identity
	need     grant.Verbs
	stream   bool
	cancel   context.CancelCauseFunc
	response *http.ResponseController
	// uploading holds while the member has authorized the request, but lacks part of its body.
	uploading atomic.Bool

	// Once the request is tracked, these are guarded by the lock of inFlight.
	deadline time.Time
	sent     grant.Identity
	sentAt   time.Time
	// The request was last decided at this version of the index, and that holds until the first expiry.
	version uint64
	until   time.Time
	// narrowed says that the grants no longer give all of the identity that was sent.
	narrowed, ended bool
}

// lane is what a limit applies to. Streams have their own, so that informers cannot crowd out requests.
type lane struct {
	cluster string
	stream  bool
}

type inFlight struct {
	mu     sync.Mutex
	byLane map[lane]sets.Set[*openRequest]
}

// track counts a request against its member's limit, and returns a context that ends with its grant.
func (g *Gateway) track(ctx context.Context, x *exchange) (context.Context, *refusal) {
	r := x.request
	limit, age, what := g.Limits.RequestsPerMember, requestAge, "requests"
	if r.stream {
		limit, age, what = g.Limits.StreamsPerMember, g.Limits.StreamAge, "streams"
	}
	r.deadline, r.response = time.Now().Add(age), http.NewResponseController(x)
	l := lane{r.member.Name, r.stream}
	g.inFlight.mu.Lock()
	defer g.inFlight.mu.Unlock()
	if len(g.inFlight.byLane[l]) >= limit {
		return nil, &refusal{http.StatusTooManyRequests, "too_many_" + what, fmt.Sprintf("%d %s to it are already open, which is the limit", limit, what)}
	}
	if g.inFlight.byLane[l] == nil {
		g.inFlight.byLane[l] = sets.New[*openRequest]()
	}
	g.inFlight.byLane[l].Insert(r)
	if r.stream {
		g.Metrics.OpenStreams.Inc()
	}
	ctx, r.cancel = context.WithCancelCause(ctx)
	return ctx, nil
}

// sending records the identity that a request goes out with, and the decision that gave it.
func (f *inFlight) sending(r *openRequest, sent grant.Identity, version uint64, until time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r.sent, r.sentAt, r.version, r.until, r.narrowed = sent, time.Now(), version, until, false
}

func (g *Gateway) untrack(r *openRequest) {
	l := lane{r.member.Name, r.stream}
	g.inFlight.mu.Lock()
	defer g.inFlight.mu.Unlock()
	if g.inFlight.byLane[l].Delete(r).Len() == 0 {
		delete(g.inFlight.byLane, l)
	}
	if r.stream {
		g.Metrics.OpenStreams.Dec()
	}
	r.cancel(nil)
}

// end is called under the lock of inFlight, which keeps the handler from returning meanwhile.
func (r *openRequest) end(why *refusal) {
	r.ended = true
	r.cancel(why)
	// Cancelling does not wake a write to a caller who has stopped reading.
	_ = r.response.SetWriteDeadline(time.Now().Add(statusTimeout))
	_ = r.response.SetReadDeadline(time.Now().Add(statusTimeout))
}

// Revalidate ends each request that is no longer allowed, until the context ends. Then it ends all
// streams, so that their clients move to another replica while ordinary requests drain.
func (g *Gateway) Revalidate(ctx context.Context) {
	ticker := time.NewTicker(revalidatePeriod)
	defer ticker.Stop()
	for range ticker.C {
		if open := g.sweep(ctx.Err() != nil); ctx.Err() != nil && open == 0 {
			return
		}
	}
}

func (g *Gateway) sweep(stopping bool) (open int) {
	current, version, now, wall := g.Index.Current(), g.Index.Version(), g.Clock.Now(), time.Now()
	g.inFlight.mu.Lock()
	defer g.inFlight.mu.Unlock()
	for _, lane := range g.inFlight.byLane {
		open += len(lane)
		for r := range lane {
			switch {
			case r.ended:
			case !current:
				r.end(errStale)
			case stopping && r.stream:
				r.end(unavailable("gateway", "this gateway is stopping; try again"))
			case wall.After(r.deadline):
				r.end(&refusal{http.StatusGatewayTimeout, "too_old", "the request was open for longer than the gateway allows"})
			case !g.stillAllowed(r, version, now, wall):
				r.end(errRevoked)
			}
		}
	}
	return open
}

// stillAllowed lets an ordinary request that the member has in full finish, as long as the caller may
// enter at all: it can do nothing that it was not allowed when it was sent.
func (g *Gateway) stillAllowed(r *openRequest, version uint64, now, wall time.Time) bool {
	if r.version != version || expired(r.until, now) {
		decision, allowed := g.decideAgain(r, now)
		if !allowed {
			return false
		}
		r.version, r.until, r.narrowed = version, decision.Until, !r.sentAt.IsZero() && !decision.Covers(r.sent)
	}
	return !r.narrowed || !r.stream && !r.uploading.Load() || wall.Sub(r.sentAt) < shortLife
}

func expired(until, now time.Time) bool { return !until.IsZero() && !now.Before(until) }

func (g *Gateway) decideAgain(r *openRequest, now time.Time) (grant.Decision, bool) {
	known, exists := g.Index.Member(r.member.Name)
	if !exists {
		return grant.Decision{}, false
	}
	was, is := r.member.Object, known.Object
	if is.UID != was.UID || !is.DeletionTimestamp.IsZero() || is.Status.Identity != was.Status.Identity {
		return grant.Decision{}, false
	}
	return g.Index.Decide(known.Cluster, r.caller, r.need, now)
}
