package spec

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"

	. "github.com/onsi/ginkgo/v2"
	certutil "k8s.io/client-go/util/cert"

	"github.com/fleetauth/fleetauth/internal/testfleet"
)

// Intercept serves a handler with a certificate of a server's CA, and returns its host:port. The
// handler may pass a request on to that server with next.
func Intercept(server *testfleet.Server, handle func(w http.ResponseWriter, r *http.Request, next http.Handler)) string {
	silent := log.New(io.Discard, "", 0)
	next := httputil.NewSingleHostReverseProxy(Must(url.Parse(server.Config.Host)))
	next.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: Must(certutil.NewPoolFromBytes(server.Authority.PEM)), MinVersion: tls.VersionTLS12}}
	next.ErrorLog = silent
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, next) }))
	front.TLS, front.EnableHTTP2, front.Config.ErrorLog = server.Authority.Server().TLS(), true, silent
	front.TLS.NextProtos = []string{"h2", "http/1.1"}
	front.StartTLS()
	// The test server's own Close would wait for watches.
	DeferCleanup(front.Config.Close)
	return front.Listener.Addr().String()
}
