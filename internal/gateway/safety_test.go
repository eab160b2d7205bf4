package gateway_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/internal/gateway"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("The gateway's own port", func() {
	whoAmI := func(login *rest.Config, header http.Header) testfleet.Response {
		header.Set("Content-Type", "application/json")
		return Must(testfleet.Request(ctx, login, http.MethodPost, "/apis/authentication.k8s.io/v1/selfsubjectreviews", header, "{}"))
	}
	forged := func() http.Header {
		return http.Header{"X-Remote-User": {"root"}, "X-Remote-Group": {"system:masters"}}
	}

	It("gives forged X-Remote headers nothing", func() {
		account, login := robot()
		Expect(whoAmI(login, forged())).To(Answer(403, account.Name))
		Grant(hub, "m1", account)
		Eventually(whoAmI).WithArguments(login, forged()).Should(And(Answer(201, account.Name), HaveField("Body", Not(ContainSubstring("masters")))))

		login.BearerToken = "not-a-token"
		Expect(whoAmI(login, forged())).To(Answer(401))
		login.BearerToken = ""
		Expect(whoAmI(login, forged())).To(Answer(401))
		By("with a client certificate of the right name from the hub's ordinary CA")
		pair := hub.Authority.Client("front-proxy")
		login.CertData, login.KeyData = pair.Cert, pair.Key
		Expect(whoAmI(login, forged())).To(Answer(401))
	})

	It("tells the hub to try again, and not that its login is bad, until it has the front-proxy CA", func() {
		delegation := Must(gateway.NewDelegation(ctx, Must(hub.OperatorConfig(ctx))))
		pair := hub.Authority.Server("localhost")
		certificate := Must(tls.X509KeyPair(pair.Cert, pair.Key))
		listener := Must(new(net.ListenConfig).Listen(ctx, "tcp", testfleet.Loopback(0)))
		serving, stop := context.WithCancel(ctx)
		defer stop()
		go func() {
			_ = gateway.Serve(serving, listener, delegation.Guard(http.NotFoundHandler()), func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &certificate, nil })
		}()
		frontProxy := &rest.Config{Host: "https://" + listener.Addr().String(), TLSClientConfig: rest.TLSClientConfig{
			ServerName: "localhost", CAData: hub.Authority.PEM, CertData: hub.FrontProxy.Cert, KeyData: hub.FrontProxy.Key,
		}}
		Expect(whoAmI(frontProxy, forged())).To(Answer(503, "front-proxy CA"))
		delegation.Start(serving)
		Eventually(whoAmI).WithArguments(frontProxy, forged()).Should(Answer(404))
	})

	It("honours Impersonate headers only where the hub allows them", func() {
		account, login := robot()
		Grant(hub, "m1", account)
		asRoot := http.Header{"Impersonate-User": {"root"}}
		Expect(whoAmI(login, asRoot)).To(Answer(403, "cannot impersonate"))
		Allow(hub, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"users"}, ResourceNames: []string{"root"}, Verbs: []string{"impersonate"}}, account)
		lines := audited()
		Eventually(whoAmI).WithArguments(login, asRoot).Should(Answer(201, `"root"`))
		Eventually(lines).Should(ContainElement(And(HaveField("Caller", "root"), HaveField("ImpersonatedBy", HaveSuffix(account.Name)))))
		asRoot.Set("Impersonate-Group", "system:masters")
		Expect(whoAmI(login, asRoot)).To(Answer(403, "cannot impersonate"))
	})
})

var _ = It("The hub is asked about each verb but the one for which it has just forwarded the request", func() {
	account, ownPort := robot()
	adminIn(account)
	throughHub := testfleet.Via(hub.WithToken(ownPort.BearerToken), "m1")
	Eventually(Get(throughHub, "/api")).Should(Answer(200))
	reviews := Reviews(hub.Cluster, "subjectaccessreviews")
	before := reviews()
	Expect(Get(ownPort, "/api")()).To(Answer(200))
	Eventually(reviews).Should(Equal(before + 1))
	Expect(testfleet.Request(ctx, throughHub, http.MethodDelete, "/api/v1/namespaces/absent", nil, "")).To(Answer(404))
	throughHub.NextProtos = []string{"http/1.1"}
	Must(testfleet.Request(ctx, throughHub, http.MethodGet, "/api/v1/namespaces/absent/pods/absent/exec", http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}, ""))
	Eventually(reviews).Should(Equal(before+2), "one for the upgrade's create, and none for the delete")
	Consistently(reviews).WithTimeout(300 * time.Millisecond).Should(Equal(before + 2))
})

var _ = Describe("A get-only grant", func() {
	const shell = "/api/v1/namespaces/default/pods/" + podName + "/exec?command=true&stdout=true"

	It("can neither write nor open an exec, by either way in", func() {
		account, direct := robot()
		Bind(m1, "cluster-admin", account)
		Allow(hub, testfleet.ProxyRule("get", "m1"), account)
		for _, login := range []*rest.Config{direct, testfleet.Via(hub.WithToken(direct.BearerToken), "m1")} {
			Eventually(Get(login, "/api/v1/pods")).Should(Answer(200))
			for _, method := range []string{"POST", "PUT", "PATCH", "DELETE"} {
				Expect(testfleet.Request(ctx, login, method, "/api/v1/namespaces/default/pods/"+podName, nil, "")).To(Answer(403, "clusters/proxy"), method)
			}
			for _, protocol := range []string{"websocket", "spdy"} {
				_, err := testfleet.Output(kubectlOver(protocol, login, "exec", podName, "--", "true"), "")
				Expect(err).To(MatchError(ContainSubstring("clusters/proxy")))
			}
			login.NextProtos = []string{"http/1.1"}
			upgrade := http.Header{"Connection": {"Upgrade"}, "Upgrade": {"SPDY/3.1"}}
			Expect(testfleet.Request(ctx, login, http.MethodGet, shell, upgrade, "")).To(Answer(403, "get and create"))
		}
	})

	It("lends its group to no exec that another grant opens", func() {
		Bind(m1, "cluster-admin", testfleet.Group("readers"))
		Allow(hub, testfleet.ProxyRule("get", "m1"), testfleet.Group("readers"))
		Grant(hub, "m1", testfleet.User("dave"))
		dave := into("dave", "readers")
		Eventually(Get(dave, "/api/v1/pods")).Should(Answer(200))
		Eventually(WhoAmI(dave)).Should(Seen("dave"))
		_, err := testfleet.Output(kubectlOver("websocket", dave, "exec", podName, "--", "true"), "")
		Expect(err).To(MatchError(ContainSubstring(`"dave" cannot`)))
	})
})

var _ = Describe("What a member receives", func() {
	It("is our identity, and nothing of the caller's credentials, for every kind of request", func() {
		account, direct := robot()
		adminIn(account)
		received := make(chan *http.Request, 1)
		inFront("", func(w http.ResponseWriter, r *http.Request, member http.Handler) {
			if r.Header.Get("X-Trial") == "" {
				member.ServeHTTP(w, r)
				return
			}
			received <- r.Clone(ctx)
			w.Header().Set("Set-Cookie", "from=member")
			w.WriteHeader(http.StatusTeapot)
		})
		Eventually(Get(direct, "/api")).Should(Answer(200))
		token, name := direct.BearerToken, "system:serviceaccount:default:"+account.Name
		for _, login := range []*rest.Config{direct, testfleet.Via(hub.WithToken(token), "m1")} {
			// A Proxy gives each request its own connection: the hub closes one after an upgrade that fails.
			login.NextProtos, login.Proxy = []string{"http/1.1"}, http.ProxyURL(nil)
			for _, kind := range []struct{ method, query, upgrade string }{
				{"GET", "a=b+c&d=%26", ""}, {"GET", "watch=true", ""}, {"POST", "dryRun=All", ""}, {"PUT", "", ""}, {"PATCH", "", ""}, {"DELETE", "", ""},
				{"GET", "", "websocket"}, {"POST", "", "SPDY/3.1"},
			} {
				header := http.Header{
					"X-Trial": {"yes"}, "Cookie": {"session=secret"}, "Proxy-Authorization": {"Basic secret"}, "X-Forwarded-Access-Token": {"secret"},
					"X-Remote-User": {"secret"}, "X-Remote-Extra-Scope": {"secret"}, "Connection": {"Impersonate-User, Impersonate-Group"},
					"Sec-Websocket-Protocol": {"v5.channel.k8s.io, base64url.bearer.authorization.k8s.io.secret"},
				}
				if kind.upgrade != "" {
					header.Add("Connection", "Upgrade")
					header.Set("Upgrade", kind.upgrade)
				}
				response := Must(testfleet.Request(ctx, login, kind.method, "/api/v1/pods?"+kind.query, header, ""))
				Expect(response).To(And(Answer(http.StatusTeapot), HaveField("Header", Not(HaveKey("Set-Cookie")))))
				got := <-received
				Expect([]string{got.Method, got.URL.RawQuery, got.Header.Get("Upgrade")}).To(Equal([]string{kind.method, kind.query, kind.upgrade}))
				Expect(fmt.Sprint(got.Header)).NotTo(Or(ContainSubstring("secret"), ContainSubstring(token), ContainSubstring("X-Remote")))
				Expect(got.Header.Get("Sec-Websocket-Protocol")).To(Equal("v5.channel.k8s.io"))
				maps.DeleteFunc(got.Header, func(key string, _ []string) bool { return !strings.HasPrefix(key, "Impersonate-") })
				Expect(got.Header).To(Equal(http.Header{"Impersonate-User": {name}, "Impersonate-Extra-Fleetauth.io%2fcaller": {name}}))
			}
		}
	})
})

var _ = DescribeTable("A path is never cleaned", func(path string, code int) {
	account, direct := robot()
	Bind(hub, "cluster-admin", account)
	adminIn(account)
	Eventually(Get(direct, "/api")).Should(Answer(200))
	for _, login := range []*rest.Config{Must(hub.OwnPort(ctx, running.Gateway, direct.BearerToken)), hub.WithToken(direct.BearerToken)} {
		Expect(Get(login, proxyv1.Root+path)()).To(Answer(code, "fleetauth: "))
	}
},
	Entry(nil, "/clusters/m2/proxy/../../m1/proxy/api", 400),
	Entry(nil, "/clusters/m1/proxy/%2e%2E/api", 400),
	Entry(nil, "/clusters/m1/proxy/a%2F..%2Fapi", 400),
	Entry(nil, "/clusters/m1/proxy/%252e%252e/api", 400),
	Entry(nil, "/clusters/m1/proxy/./api", 400),
	Entry(nil, "/namespaces/default/clusters/m1/proxy/api", 404),
	Entry(nil, "/watch/clusters/m1/proxy/api", 404),
	Entry(nil, "/clusters/m1/proxyx/api", 404),
	Entry(nil, "/clusters/m1", 404),
)
