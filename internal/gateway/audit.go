package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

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
	incoming *http.Request
	// info is the request as the member reads it.
	info    request.RequestInfo
	began   time.Time
	auditID string

	caller         user.Info
	impersonatedBy string
	viaHub         bool
	decision       grant.Decision
	// decidedAt is the version of the index that gave the decision.
	decidedAt uint64
	sent      grant.Identity
	// request is set once the caller is admitted.
	request *openRequest

	// routine marks discovery, which the hub polls.
	routine bool
	// proxied is the context of the request to the member, if one was made.
	proxied context.Context
	refused *refusal
	status  int
}

func newExchange(w http.ResponseWriter, r *http.Request) *exchange {
	x := &exchange{ResponseWriter: w, incoming: r, began: time.Now(), auditID: r.Header.Get(auditIDHeader)}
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

// auditLine leaves the query out, because an exec's holds its command.
type auditLine struct {
	Time           time.Time `json:"time"`
	AuditID        string    `json:"auditID"`
	Caller         string    `json:"caller"`
	Groups         []string  `json:"groups"`
	ImpersonatedBy string    `json:"impersonatedBy,omitempty"`
	Cluster        string    `json:"cluster"`
	SentUser       string    `json:"sentUser"`
	SentGroups     []string  `json:"sentGroups"`
	Bindings       []string  `json:"bindings"`
	Verb           string    `json:"verb"`
	Path           string    `json:"path"`
	Status         int       `json:"status"`
	Seconds        float64   `json:"seconds"`
	Refusal        string    `json:"refusal,omitempty"`
}

// record writes the audit line, unbuffered so that a crash loses none, and the metrics.
func (g *Gateway) record(x *exchange) {
	if x.routine && x.status < http.StatusBadRequest {
		return
	}
	took, path, bindings := time.Since(x.began), x.incoming.URL.Path, x.decision.Bindings
	line := auditLine{
		Time: x.began.UTC(), AuditID: x.auditID, ImpersonatedBy: x.impersonatedBy, Cluster: x.cluster, SentUser: x.sent.User, SentGroups: x.sent.Groups,
		Bindings: bindings[:min(len(bindings), maxAuditBindings)], Verb: strings.Join(neededVerbs(x.incoming).Names(), "+"),
		Path: path[:min(len(path), maxAuditPath)], Status: x.status, Seconds: took.Seconds(),
	}
	if x.caller != nil {
		line.Caller, line.Groups = x.caller.GetName(), x.caller.GetGroups()
	}
	if x.refused != nil || x.proxied != nil && errors.As(context.Cause(x.proxied), &x.refused) {
		line.Refusal = x.refused.reason
		g.Metrics.Denials.WithLabelValues(line.Refusal).Inc()
	}
	if err := json.NewEncoder(g.Audit).Encode(&line); err != nil {
		slog.Error("writing an audit line", "auditID", x.auditID, "err", err)
	}

	known, _ := g.Index.Member(x.cluster)
	g.Metrics.Requests.WithLabelValues(known.Name, strconv.Itoa(x.status)).Inc()
	if x.proxied != nil && !x.request.stream {
		g.Metrics.Latency.Observe(took.Seconds())
	}
}
