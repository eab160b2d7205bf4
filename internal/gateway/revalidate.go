package gateway

import (
	"context"
	"net/http"
	"time"

	"github.com/fleetauth/fleetauth/internal/grant"
)

const (
	revalidatePeriod = 100 * time.Millisecond
	// shortLife is how long a stream or an upload may last though the caller has lost one of several
	// grants. The short ones, such as most logs, then do not fail for a grant that they never needed.
	shortLife = 500 * time.Millisecond

	// A response whose caller has not read for stallAfter can hold 1 MiB that the member has sent
	// ahead. maxStalled bounds how many do, across all members.
	stallAfter = 500 * time.Millisecond
	maxStalled = 256
)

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
	stalled := map[string][]*openRequest{}
	for r := range g.inFlight.requests {
		if r.ended {
			continue
		}
		switch since, lost := r.writingSince.Load(), g.lost(r, version, now, wall); {
		case !current:
			r.end(errStale)
		case stopping && r.stream:
			r.end(unavailable("gateway", "this gateway is stopping; try again"))
		case wall.After(r.deadline):
			r.end(refuse(http.StatusGatewayTimeout, "too_old", "the request was open for longer than the gateway allows"))
		case lost != nil:
			r.end(lost)
		case since != 0 && wall.Sub(time.Unix(0, since)) > stallAfter:
			stalled[r.caller.User] = append(stalled[r.caller.User], r)
		}
	}
	shedStalled(stalled)
	return len(g.inFlight.requests)
}

// shedStalled ends responses that nobody reads until few enough are left, always of the caller who has the most.
func shedStalled(byCaller map[string][]*openRequest) {
	total := 0
	for _, requests := range byCaller {
		total += len(requests)
	}
	for ; total > maxStalled; total-- {
		var most string
		for caller, requests := range byCaller {
			if len(requests) > len(byCaller[most]) {
				most = caller
			}
		}
		byCaller[most][0].end(refuse(http.StatusTooManyRequests, "not_read", "too many of your responses are not being read"))
		byCaller[most] = byCaller[most][1:]
	}
}

// lost says why a request may not go on, or nil. It lets an ordinary request that the member has in full
// finish, as long as the caller may enter at all: it can do nothing that it was not allowed when it was sent.
func (g *Gateway) lost(r *openRequest, version uint64, now, wall time.Time) *refusal {
	if r.version != version || expired(r.until, now) {
		decision, allowed := g.decideAgain(r, now)
		if !allowed {
			return revoked(decision)
		}
		r.version, r.until, r.narrowed = version, decision.Until, !r.sentAt.IsZero() && !decision.Covers(r.sent)
	}
	if r.narrowed && (r.stream || r.uploading.Load()) && wall.Sub(r.sentAt) >= shortLife {
		return errRevoked
	}
	return nil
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
	return g.decide(known.Cluster, r, now)
}
