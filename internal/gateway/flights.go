package gateway

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/index"
)

const (
	patrolPeriod = 100 * time.Millisecond
	// requestAge bounds a request that is no stream, slow uploads and downloads too.
	requestAge = 5 * time.Minute
	// lastWords is how long a request that is ended has to write its Status.
	lastWords = 200 * time.Millisecond
)

// flight is a request that is being proxied, with what it takes to judge it again.
type flight struct {
	member   index.Member
	caller   grant.Identity
	need     grant.Verbs
	stream   bool
	deadline time.Time
	cancel   context.CancelCauseFunc
	response *http.ResponseController

	// Once the flight has boarded, these are guarded by the lock of flights.
	identity grant.Identity
	// The flight was last judged at this version of the index, and that holds until the first expiry.
	version uint64
	until   time.Time
	ended   bool
}

// lane is what a limit applies to. Streams have their own, so that informers cannot crowd out requests.
type lane struct {
	cluster string
	stream  bool
}

type flights struct {
	mu     sync.Mutex
	byLane map[lane]sets.Set[*flight]
}

func newFlights() flights { return flights{byLane: map[lane]sets.Set[*flight]{}} }

// board counts a request against its member's limit, and returns a context that ends with its grant.
func (g *Gateway) board(ctx context.Context, x *exchange, f *flight) (context.Context, *refusal) {
	limit, age, what := g.Limits.RequestsPerMember, requestAge, "requests"
	if f.stream = x.stream; f.stream {
		limit, age, what = g.Limits.StreamsPerMember, g.Limits.StreamAge, "streams"
	}
	f.deadline, f.response = time.Now().Add(age), http.NewResponseController(x)
	l := lane{f.member.Name, f.stream}
	g.flights.mu.Lock()
	defer g.flights.mu.Unlock()
	if len(g.flights.byLane[l]) >= limit {
		return nil, &refusal{http.StatusTooManyRequests, "too_many_" + what, fmt.Sprintf("%d %s to it are already open, which is the limit", limit, what)}
	}
	if g.flights.byLane[l] == nil {
		g.flights.byLane[l] = sets.New[*flight]()
	}
	g.flights.byLane[l].Insert(f)
	if f.stream {
		g.Metrics.OpenStreams.Inc()
	}
	ctx, f.cancel = context.WithCancelCause(ctx)
	return ctx, nil
}

// narrow records that a flight was sent as less than its grants allow.
func (fs *flights) narrow(f *flight, sent grant.Identity) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f.identity = sent
}

func (g *Gateway) land(f *flight) {
	l := lane{f.member.Name, f.stream}
	g.flights.mu.Lock()
	defer g.flights.mu.Unlock()
	if g.flights.byLane[l].Delete(f).Len() == 0 {
		delete(g.flights.byLane, l)
	}
	if f.stream {
		g.Metrics.OpenStreams.Dec()
	}
	f.cancel(nil)
}

// end is called under the lock of flights, which keeps the handler from returning meanwhile.
func (f *flight) end(why *refusal) {
	f.ended = true
	f.cancel(why)
	// Cancelling does not wake a write to a caller who has stopped reading.
	_ = f.response.SetWriteDeadline(time.Now().Add(lastWords))
	_ = f.response.SetReadDeadline(time.Now().Add(lastWords))
}

// Patrol ends each flight that is no longer allowed, until the context ends. Then it ends all
// streams, so that their clients move to another replica while ordinary requests drain.
func (g *Gateway) Patrol(ctx context.Context) {
	ticker := time.NewTicker(patrolPeriod)
	defer ticker.Stop()
	for range ticker.C {
		if open := g.sweep(ctx.Err() != nil); ctx.Err() != nil && open == 0 {
			return
		}
	}
}

func (g *Gateway) sweep(stopping bool) (open int) {
	current, version, now, wall := g.Index.Current(), g.Index.Version(), g.Clock.Now(), time.Now()
	g.flights.mu.Lock()
	defer g.flights.mu.Unlock()
	for _, lane := range g.flights.byLane {
		open += len(lane)
		for f := range lane {
			switch {
			case f.ended:
			case !current:
				f.end(errStale)
			case stopping && f.stream:
				f.end(unavailable("gateway", "this gateway is stopping; try again"))
			case wall.After(f.deadline):
				f.end(&refusal{http.StatusGatewayTimeout, "too_old", "the request was open for longer than the gateway allows"})
			case f.version != version || !f.until.IsZero() && !now.Before(f.until):
				if f.version = version; !g.stillAllowed(f, now) {
					f.end(forbidden("revoked", "the grant that this request was opened with has ended"))
				}
			}
		}
	}
	return open
}

func (g *Gateway) stillAllowed(f *flight, now time.Time) bool {
	known, exists := g.Index.Member(f.member.Name)
	if !exists {
		return false
	}
	was, is := f.member.Object, known.Object
	if is.UID != was.UID || !is.DeletionTimestamp.IsZero() || is.Status.Identity != was.Status.Identity {
		return false
	}
	decision, allowed := g.Index.Decide(known.Cluster, f.caller, f.need, now)
	f.until = decision.Until
	return allowed && decision.Identity.Covers(f.identity)
}
