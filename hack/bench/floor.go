package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/fleetauth/fleetauth/internal/testfleet"
)

const (
	floorGroup = "floor.example.com"
	floorPath  = "/apis/" + floorGroup + "/v1/clusters/m1/proxy"
)

type floorBuffers struct{ sync.Pool }

func (p *floorBuffers) Get() []byte  { return p.Pool.Get().(*[32 << 10]byte)[:] }
func (p *floorBuffers) Put(b []byte) { p.Pool.Put((*[32 << 10]byte)(b)) }

// serveFloor is the least that a proxy can do: no check, no log and no impersonation, with pooled
// HTTP/2 connections and buffers. It runs as a process of its own, as the gateway does.
func serveFloor(address, kubeconfig, keyPair string) error {
	config := must(testfleet.Open("m1", kubeconfig)).Config
	member := must(url.Parse(config.Host))
	proxy := &httputil.ReverseProxy{
		Transport:  &http.Transport{TLSClientConfig: must(rest.TLSConfigFor(config)), ForceAttemptHTTP2: true, DisableCompression: true},
		BufferPool: &floorBuffers{sync.Pool{New: func() any { return new([32 << 10]byte) }}},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Host = member.Scheme, member.Host, ""
			r.Out.URL.Path = strings.TrimPrefix(r.In.URL.Path, floorPath)
			r.Out.Header.Set("Authorization", "Bearer "+config.BearerToken)
		},
	}
	routes := http.NewServeMux()
	routes.Handle(floorPath+"/", proxy)
	routes.HandleFunc("/apis/"+floorGroup+"/v1", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "%s/v1", "resources": []}`, floorGroup)
	})
	return (&http.Server{Addr: address, Handler: routes, ReadHeaderTimeout: time.Minute}).ListenAndServeTLS(keyPair, keyPair)
}

// startFloor registers the floor as an aggregated API on the hub, and returns its port.
func startFloor(ctx context.Context, fleet *testfleet.Fleet, login *rest.Config) int {
	port, kubeconfig, keyPair := testfleet.FreePort(), filepath.Join(fleet.Dir, "floor.kubeconfig"), filepath.Join(fleet.Dir, "floor.pem")
	pair := fleet.Hub.Authority.Server("floor.default.svc")
	check(errors.Join(testfleet.WriteKubeconfig(kubeconfig, login), os.WriteFile(keyPair, append(pair.Cert, pair.Key...), 0o600)))
	must(fleet.Run("floor", must(os.Executable()), "floor", testfleet.Loopback(port), kubeconfig, keyPair))
	check(fleet.Hub.Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "floor"},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "localhost"},
	}))
	check(fleet.Hub.Create(ctx, &apiregistrationv1.APIService{ObjectMeta: metav1.ObjectMeta{Name: "v1." + floorGroup}, Spec: apiregistrationv1.APIServiceSpec{
		Group: floorGroup, Version: "v1", GroupPriorityMinimum: 100, VersionPriority: 15, CABundle: fleet.Hub.Authority.PEM,
		Service: &apiregistrationv1.ServiceReference{Namespace: "default", Name: "floor", Port: new(int32(port))}, //nolint:gosec // A port fits.
	}}))
	return port
}
