package testfleet

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"

	certutil "k8s.io/client-go/util/cert"
)

// Interceptor handles a request that is meant for a server. It may pass it on with next.
type Interceptor = func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Intercept serves a handler with a certificate of the server's CA, and returns its host:port.
func (s *Server) Intercept(handle Interceptor) (address string, stop func() error) {
	silent := log.New(io.Discard, "", 0)
	next := httputil.NewSingleHostReverseProxy(must(url.Parse(s.Config.Host)))
	next.Transport = &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: must(certutil.NewPoolFromBytes(s.Authority.PEM)), MinVersion: tls.VersionTLS12}, MaxIdleConnsPerHost: 64,
	}
	next.ErrorLog = silent
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, next) }))
	front.TLS, front.EnableHTTP2, front.Config.ErrorLog = s.Authority.Server().TLS(), true, silent
	front.TLS.NextProtos = []string{"h2", "http/1.1"}
	front.StartTLS()
	// The test server's own Close would wait for watches.
	return front.Listener.Addr().String(), front.Config.Close
}
