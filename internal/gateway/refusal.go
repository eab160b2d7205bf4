package gateway

import (
	"encoding/json"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/internal/grant"
)

// refusal is an answer of the gateway's own.
type refusal struct {
	code int
	// reason is a fixed word, for metrics and the audit line.
	reason  string
	message string
	// lock names the Lock that is the cause, if one is.
	lock string
}

func (r *refusal) Error() string { return r.message }

func refuse(code int, reason, message string) *refusal {
	return &refusal{code: code, reason: reason, message: message}
}

func forbidden(reason, message string) *refusal {
	return refuse(http.StatusForbidden, reason, message)
}

func locked(lock *grant.Lock) *refusal {
	refused := forbidden("locked", fmt.Sprintf("you are locked out by the Lock %s: %s", lock.Name, lock.Reason))
	refused.lock = lock.Name
	return refused
}

// revoked is the answer to a request that was let in, and that a later decision refuses.
func revoked(decision grant.Decision) *refusal {
	if decision.Lock != nil {
		return locked(decision.Lock)
	}
	return errRevoked
}

func unavailable(reason, message string) *refusal {
	return refuse(http.StatusServiceUnavailable, reason+"_unavailable", message)
}

var (
	errNoSuchPath = refuse(http.StatusNotFound, "bad_path", "no such path; a member is at "+proxyv1.ProxyPath("NAME"))
	errDotSegment = refuse(http.StatusBadRequest, "bad_path", "a path may not have a . or .. segment")
	errMethod     = refuse(http.StatusMethodNotAllowed, "bad_method", "the method is not supported")
	errNoCluster  = refuse(http.StatusNotFound, "unknown_cluster", "there is no such Cluster; see `kubectl get accessibleclusters`")
	errRevoked    = forbidden("revoked", "the grant that this request was opened with has ended")
	errSlowBody   = refuse(http.StatusGatewayTimeout, "too_old", "the request's body took more than a minute to arrive")
	errStale      = unavailable("hub", "this gateway is not in touch with the hub, and admits nobody until it is")
)

// write sends the refusal as a Kubernetes Status that names the cluster, if there is one.
func (r *refusal) write(w http.ResponseWriter, cluster string) {
	status := apierrors.NewGenericServerResponse(r.code, "", schema.GroupResource{}, "", "", 0, false).ErrStatus
	status.APIVersion, status.Kind, status.Message, status.Details = "v1", "Status", "fleetauth: "+r.message, &metav1.StatusDetails{}
	if cluster != "" {
		status.Message = fmt.Sprintf("fleetauth: cluster %q: %s", cluster, r.message)
		status.Details = &metav1.StatusDetails{Group: proxyv1.Group, Kind: "clusters", Name: cluster}
	}
	if r.code == http.StatusTooManyRequests {
		status.Details.RetryAfterSeconds = 1
		w.Header().Set("Retry-After", "1")
	}
	// A replica that fails its readiness leaves the Service, but the hub would keep an open connection to it.
	if r.code == http.StatusServiceUnavailable && r.reason != "member_unavailable" {
		w.Header().Set("Connection", "close")
	}
	writeJSON(w, r.code, &status)
}

func writeJSON[T any](w http.ResponseWriter, code int, body *T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	// An error means that the caller has gone.
	_ = json.NewEncoder(w).Encode(body)
}
