package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/fleetauth/fleetauth/internal/grant"
)

const (
	// statusCallerLeft is recorded for a caller who went before there was an answer.
	statusCallerLeft = 499
	maxAuditIDBytes  = 128
	maxAuditPath     = 2048
	maxAuditBindings = 32
)

// exchange is one request and its response, as the audit line will tell it.
type exchange struct {
	http.ResponseWriter
	target
	request *http.Request
	began   time.Time
	auditID string

	caller         user.Info
	impersonatedBy string
	viaHub         bool
	decision       grant.Decision
	sent           grant.Identity

	stream, relayed bool
	// routine marks discovery, which the hub polls.
	routine bool
	// proxied is the context of the request to the member, if one was made.
	proxied context.Context
	refused *refusal
	status  int
}

func newExchange(w http.ResponseWriter, r *http.Request) *exchange {
	x := &exchange{ResponseWriter: w, request: r, began: time.Now(), auditID: r.Header.Get(auditIDHeader)}
	if x.auditID == "" || len(x.auditID) > maxAuditIDBytes {
		x.auditID = string(uuid.NewUUID())
	}
	w.Header()[auditIDHeader] = []string{x.auditID}
	return x
}

func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

func (x *exchange) WriteHeader(code int) {
	if code >= http.StatusOK {
		x.status = code
	}
	x.ResponseWriter.WriteHeader(code)
}

// record writes the audit line and the metrics. The query is left out: an exec's holds its command.
func (g *Gateway) record(x *exchange) {
	if x.routine && x.status < http.StatusBadRequest {
		return
	}
	took := time.Since(x.began)
	if x.proxied != nil && x.refused == nil {
		errors.As(context.Cause(x.proxied), &x.refused)
	}
	var caller grant.Identity
	if x.caller != nil {
		caller = grant.Identity{User: x.caller.GetName(), Groups: x.caller.GetGroups()}
	}
	path := x.request.URL.Path
	line := append(make([]slog.Attr, 0, 16),
		slog.String("auditID", x.auditID), slog.String("caller", caller.User), slog.Any("groups", caller.Groups),
		slog.String("cluster", x.cluster), slog.String("sentUser", x.sent.User), slog.Any("sentGroups", x.sent.Groups),
		slog.Any("bindings", x.decision.Bindings[:min(len(x.decision.Bindings), maxAuditBindings)]),
		slog.String("verb", strings.Join(neededVerbs(x.request).Names(), "+")), slog.String("path", path[:min(len(path), maxAuditPath)]),
		slog.Int("status", x.status), slog.Float64("seconds", took.Seconds()))
	if x.impersonatedBy != "" {
		line = append(line, slog.String("impersonatedBy", x.impersonatedBy))
	}
	if x.refused != nil {
		line = append(line, slog.String("refusal", x.refused.reason))
		g.Metrics.Denials.WithLabelValues(x.refused.reason).Inc()
	}
	g.Audit.LogAttrs(context.Background(), slog.LevelInfo, "audit", line...)

	known, _ := g.Index.Member(x.cluster)
	g.Metrics.Requests.WithLabelValues(known.Name, strconv.Itoa(x.status)).Inc()
	if x.proxied != nil && !x.stream {
		g.Metrics.Latency.Observe(took.Seconds())
	}
}
