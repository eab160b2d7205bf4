package gateway

import (
	"context"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/fleetauth/fleetauth/internal/grant"
)

const maxAuditIDBytes = 128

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
	impersonatedBy grant.UserInfo
	viaHub         bool
	decision       grant.Decision
	// decidedAt is the version of the index that gave the decision.
	decidedAt uint64
	sent      grant.UserInfo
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

// Write notes how long the caller takes to read.
func (x *exchange) Write(p []byte) (int, error) {
	defer x.writing()()
	return x.ResponseWriter.Write(p)
}

// FlushError is for http.ResponseController.
func (x *exchange) FlushError() error {
	defer x.writing()()
	return http.NewResponseController(x.ResponseWriter).Flush()
}

func (x *exchange) writing() (done func()) {
	if x.request == nil {
		return func() {}
	}
	x.request.writingSince.Store(time.Now().UnixNano())
	return func() { x.request.writingSince.Store(0) }
}
