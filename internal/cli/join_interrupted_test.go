package cli_test

import (
	"encoding/pem"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/fleetauth/fleetauth/internal/cli"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

// rationed returns the kubeconfig of a front to a server, which fails each write once the ration is spent.
func rationed(server *testfleet.Server, ration *atomic.Int64) string {
	proxy := httputil.NewSingleHostReverseProxy(Must(url.Parse(server.Config.Host)))
	proxy.Transport = Must(rest.TransportFor(server.Config))
	front := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		writes := r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.HasSuffix(r.URL.Path, "reviews")
		if writes && ration.Add(-1) < 0 {
			http.Error(w, "interrupted", http.StatusBadGateway)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	DeferCleanup(front.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})
	return Kubeconfig(&rest.Config{Host: front.URL, BearerToken: "unused", TLSClientConfig: rest.TLSClientConfig{CAData: authority}})
}

func unlimited() *atomic.Int64 {
	var ration atomic.Int64
	ration.Store(math.MaxInt64)
	return &ration
}

var _ = Describe("an interrupted command", func() {
	It("ends well when it is run again, whichever write it stopped at", func() {
		var ration atomic.Int64
		name, authority := Unique("m1"), save("ca.crt", m1.Authority.PEM)
		unjoinLater(name, m1)
		fronts := []string{name, "--kubeconfig=" + rationed(hub, &ration), "--cluster-kubeconfig=" + rationed(m1, &ration)}
		interrupted := func(writes int64, args ...string) bool {
			ration.Store(writes)
			return run(append(args, fronts...)...).Code != cli.ExitOK
		}
		writes := int64(1)
		for more := true; more; writes++ {
			Expect(writes).To(BeNumerically("<", 20), "the commands fail even when they are not interrupted")
			namespace := "--cluster-namespace=" + Unique("accounts")
			more = interrupted(writes, "join", namespace, "--endpoint="+m1.Config.Host, "--ca-file="+authority)
			Expect(plugin("join", name, adminOf(m1), namespace)).To(succeed("is Ready"))
			more = interrupted(writes, "unjoin") || more
			Expect(plugin("unjoin", name, adminOf(m1))).To(succeed())
			expectGone(name, m1)
		}
		Expect(writes).To(BeNumerically(">", 12))

		By("undoing a join that stopped before the hub heard of it")
		Expect(interrupted(4, "join", "--cluster-namespace="+Unique("accounts"), "--endpoint="+m1.Config.Host)).To(BeTrue())
		Expect(traces(m1)).NotTo(BeEmpty())
		Expect(plugin("unjoin", name, adminOf(m1))).To(succeed())
		expectGone(name, m1)
	})
})
