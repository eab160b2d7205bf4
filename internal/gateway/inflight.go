package gateway

import (
	"cmp"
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
	// requestAge bounds a request that is no stream, slow uploads and downloads too.
	requestAge = 5 * time.Minute
	// statusTimeout is how long a request that is ended has to write its Status.
	statusTimeout = 200 * time.Millisecond
)

// openRequest is a request that is being proxied, with what it takes to decide on it again.
type openRequest struct {
	member index.Member
	caller grant.UserInfo
	// impersonatedBy is who acts as the caller on the gateway's own port, if anyone does.
	impersonatedBy grant.UserInfo
	need           grant.Verbs
	stream         bool
	cancel         context.CancelCauseFunc
	response       *http.ResponseController
	// uploading holds while the member has authorized the request, but lacks part of its body.
	uploading atomic.Bool
	// writingSince is when the write to the caller that is under way began, in Unix nanoseconds, or 0.
	writingSince atomic.Int64
	bodyBytes    int

	// Once the request is tracked, these are guarded by the lock of inFlight.
	deadline time.Time
	sent     grant.UserInfo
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
	mu       sync.Mutex
	requests sets.Set[*openRequest]
	slots    map[lane]*shares
	// bodies counts bytes, across all members.
	bodies shares
}

// track counts a request against its caller's shares, and returns a context that ends with its grant.
func (g *Gateway) track(ctx context.Context, x *exchange) (context.Context, *refusal) {
	r, f := x.request, &g.inFlight
	limit, age, what := g.Limits.RequestsPerMember, requestAge, "requests"
	if r.stream {
		limit, age, what = g.Limits.StreamsPerMember, g.Limits.StreamAge, "streams"
	}
	r.deadline, r.response, r.bodyBytes = time.Now().Add(age), http.NewResponseController(x), x.bodyCost()
	f.mu.Lock()
	defer f.mu.Unlock()
	slots := cmp.Or(f.slots[r.lane()], &shares{})
	if r.bodyBytes > 0 && !f.bodies.take(r.caller.User, r.bodyBytes, maxBodyBytes) {
		return nil, refuse(http.StatusTooManyRequests, "too_many_uploads", "your unfinished uploads take your whole share of this gateway's memory")
	}
	if !slots.take(r.caller.User, 1, limit) {
		f.bodies.give(r.caller.User, r.bodyBytes)
		return nil, refuse(http.StatusTooManyRequests, "too_many_"+what, fmt.Sprintf(
			"%d %s to it are already open, %d of them yours; the limit is %d, and one caller gets only a share of it", slots.total, what, slots.byCaller[r.caller.User], limit))
	}
	f.slots[r.lane()] = slots
	if f.requests.Insert(r); r.stream {
		g.Metrics.OpenStreams.Inc()
	}
	ctx, r.cancel = context.WithCancelCause(ctx)
	return ctx, nil
}

func (r *openRequest) lane() lane { return lane{r.member.Name, r.stream} }

// sending records the identity that a request goes out with, and the decision that gave it.
func (f *inFlight) sending(r *openRequest, sent grant.UserInfo, version uint64, until time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r.sent, r.sentAt, r.version, r.until, r.narrowed = sent, time.Now(), version, until, false
}

func (g *Gateway) untrack(r *openRequest) {
	f := &g.inFlight
	f.mu.Lock()
	defer f.mu.Unlock()
	f.requests.Delete(r)
	f.bodies.give(r.caller.User, r.bodyBytes)
	if f.slots[r.lane()].give(r.caller.User, 1); f.slots[r.lane()].total == 0 {
		delete(f.slots, r.lane())
	}
	if r.stream {
		g.Metrics.OpenStreams.Dec()
	}
	r.cancel(nil)
}

// endOne ends a request, unless it is over.
func (f *inFlight) endOne(r *openRequest, why *refusal) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.requests.Has(r) {
		r.end(why)
	}
}

// end is called under the lock of inFlight, which keeps the handler from returning meanwhile.
func (r *openRequest) end(why *refusal) {
	r.ended = true
	r.cancel(why)
	// Cancelling does not wake a write to a caller who has stopped reading.
	_ = r.response.SetWriteDeadline(time.Now().Add(statusTimeout))
	_ = r.response.SetReadDeadline(time.Now().Add(statusTimeout))
}
