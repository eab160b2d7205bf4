package gateway_test

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

func statusOf(response testfleet.Response) (status metav1.Status) {
	GinkgoHelper()
	Expect(json.Unmarshal([]byte(response.Body), &status)).To(Succeed(), response.Body)
	return status
}

var _ = Describe("The gateway's errors", func() {
	It("are Status objects that name the cluster", func() {
		Allow(hub, testfleet.ProxyRule("get"), testfleet.User("roamer"))
		lost := Get(testfleet.Via(hub.Login("roamer"), "nowhere"), "/api")
		Eventually(lost).Should(Answer(404))
		Expect(statusOf(Must(lost()))).To(And(HaveField("Kind", "Status"), HaveField("Reason", metav1.StatusReasonNotFound), HaveField("Details.Name", "nowhere")))
	})

	It("do not tell a caller with no grant whether a cluster exists", func() {
		_, login := robot()
		known := Must(Get(login, "/api")())
		login.Host = strings.Replace(login.Host, "/m1/", "/m9/", 1)
		Expect(Get(login, "/api")()).To(And(Answer(403), HaveField("Body", strings.ReplaceAll(known.Body, "m1", "m9"))))
	})

	It("give 503 for a member that refuses connections or hangs", func() {
		network := Must(testfleet.NewRelay(ctx, 0, testfleet.Loopback(m1.Port)))
		DeferCleanup(network.Close)
		respec(func(spec *v1alpha1.ClusterSpec) { spec.APIEndpoint = "https://" + network.Address })
		network.Hang(true)
		Expect(Get(root(), "/api")()).To(Answer(503, `\"m1\"`, "unreachable"))
		network.Retarget()
		network.Hang(false)
		network.Cut()
		Expect(Get(root(), "/api")()).To(Answer(503, `\"m1\"`))
	})

	It("do not pass off the member's 401 as the caller's, but do pass a pod's", func() {
		var rejecting atomic.Bool
		inFront("", func(w http.ResponseWriter, r *http.Request, member http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/proxy/login") {
				http.Error(w, "log in to the app", http.StatusUnauthorized)
				return
			}
			if rejecting.Load() {
				r.Header.Set("Authorization", "Bearer revoked")
			}
			member.ServeHTTP(w, r)
		})
		app := Get(root(), "/api/v1/namespaces/default/pods/shell/proxy/login")
		Expect(app()).To(Answer(401, "log in to the app"))
		rejecting.Store(true)
		Expect(Get(root(), "/api")()).To(Answer(503, "your own login is fine"))
		Expect(app()).To(Answer(503))
	})

	It("keep a member's redirect inside that member", func() {
		inFront("", func(w http.ResponseWriter, r *http.Request, member http.Handler) {
			if to := r.URL.Query().Get("to"); to != "" {
				w.Header().Set("Location", to)
				w.WriteHeader(http.StatusFound)
				return
			}
			member.ServeHTTP(w, r)
		})
		account, login := robot()
		Grant(hub, "m1", account)
		Eventually(Get(login, "/?to=/api")).Should(HaveField("Header", HaveKeyWithValue("Location", []string{proxyv1.ProxyPath("m1") + "/api"})))
		for _, to := range []string{"https://elsewhere.invalid/", "//elsewhere.invalid/", "/../../m2/proxy"} {
			Expect(Get(login, "/?to="+to)()).To(Answer(502, "redirect"))
		}
	})
})

var _ = Describe("The audit line", func() {
	It("says who did what and why, under an ID that the hub's and the member's logs share", func() {
		const path = "/api/v1/namespaces/default/secrets"
		binding, lines := Grant(hub, "m1", testfleet.Group("Équipe de nuit")), audited()
		login := into("never-seen", "Équipe de nuit", "other")
		Eventually(Get(login, path)).Should(Answer(403, "secrets is forbidden"))
		id := Must(Get(login, path+"?labelSelector=private")()).Header.Get("Audit-Id")

		var line auditLine
		Eventually(lines).Should(ContainElement(HaveField("AuditID", id), &line))
		Expect(line).To(Equal(auditLine{
			Time: line.Time, AuditID: id, Caller: "never-seen", Groups: line.Groups, Cluster: "m1", SentUser: "fleetauth:user:never-seen", SentGroups: []string{"Équipe de nuit"},
			Bindings: []string{"ClusterRoleBinding/" + binding.Name}, Verb: "get", Path: proxyv1.ProxyPath("m1") + path, Status: 403, Seconds: line.Seconds,
			Stage: "ended", APIVerb: "list", Resource: "secrets", Namespace: "default",
		}))
		Expect(line.Groups).To(ConsistOf("Équipe de nuit", "other", "system:authenticated"))
		Expect(line.Seconds).To(BeNumerically(">", 0))
		logged := func(server *testfleet.Server) []auditv1.Event {
			return slices.DeleteFunc(server.AuditEvents(), func(event auditv1.Event) bool { return string(event.AuditID) != id })
		}
		Eventually(logged).WithArguments(hub).Should(ContainElement(HaveField("User.Username", "never-seen")))
		Eventually(logged).WithArguments(m1).Should(ConsistOf(HaveField("ImpersonatedUser.Extra", HaveKeyWithValue(grant.CallerExtra, ConsistOf("never-seen")))))
	})

	It("is written when a shell or a watch opens, and again when it ends", func() {
		lines := audited()
		shell := startShell(root(), "spdy")
		Watch(root())
		session := And(HaveField("Caller", "root"), HaveField("Status", 101), HaveField("APIVerb", "create"),
			HaveField("Resource", "pods"), HaveField("Subresource", "exec"), HaveField("Namespace", "default"), HaveField("Name", podName))
		var opened auditLine
		Expect(lines()).To(ContainElement(session, &opened))
		Expect(opened.Stage).To(Equal("opened"))
		Expect(lines()).To(ContainElement(And(HaveField("Stage", "opened"), HaveField("APIVerb", "watch"), HaveField("Status", 200))))
		shell.kill()
		Eventually(lines).Should(ContainElement(And(session, HaveField("Stage", "ended"), HaveField("AuditID", opened.AuditID))))
	})

	It("answers the questions in the manual", func() {
		Needs("jq", "jq")
		user, skip := Unique("user"), len(running.Audit.Contents())
		adminIn(testfleet.User(user))
		Eventually(Get(into(user), "/api/v1/secrets")).Should(Answer(200))
		startShell(into(user), "websocket")
		Must(kubectl(into(user), "", "create", "configmap", user, "--dry-run=server"))
		Must(kubectl(into(user), "", "create", "configmap", user))
		manual := string(Must(os.ReadFile(filepath.Join(testfleet.Root(), "docs", "audit.md"))))
		filters := regexp.MustCompile(`(?m)^jq -c '(.*)' audit.jsonl$`).FindAllStringSubmatch(manual, -1)
		Expect(filters).To(HaveLen(3))
		for _, filter := range filters {
			Eventually(func() (string, error) {
				return testfleet.Output(exec.CommandContext(ctx, "jq", "-c", strings.ReplaceAll(filter[1], `"prod"`, `"m1"`)), string(running.Audit.Contents()[skip:]))
			}).Should(And(ContainSubstring(user), MatchRegexp(`^[^\n]+\n$`)), filter[1])
		}
	})

	It("is written once for each denial, with the caller's text kept as text", func() {
		account, login := robot()
		lines := audited()
		Expect(Get(login, "/a%0A%22b")()).To(Answer(403))
		login.BearerToken = "not-a-token"
		Expect(Get(login, "/api")()).To(Answer(401))
		Eventually(func() []auditLine {
			return slices.DeleteFunc(lines(), func(line auditLine) bool { return line.Caller == "root" })
		}).Should(ConsistOf(
			And(HaveField("Caller", HaveSuffix(account.Name)), HaveField("Refusal", "no_grant"), HaveField("Path", HaveSuffix("/a\n\"b"))),
			And(HaveField("Caller", ""), HaveField("Refusal", "unauthenticated"), HaveField("Status", 401))))
	})
})

var _ = Describe("Discovery", func() {
	It("satisfies the hub", func() {
		logged := len(hub.APIServer.Log())
		// A change to the APIService makes the hub fetch every document again.
		Expect(hub.Merge(ctx, &apiregistrationv1.APIService{ObjectMeta: Named(v1alpha1.APIServiceName)}, `{"spec": {"versionPriority": 16}}`)).To(Succeed())
		Eventually(hub.Kubectl).WithArguments(ctx, "", "api-resources", "--api-group="+proxyv1.Group).Should(ContainSubstring("accessibleclusters"))
		Eventually(hub.Kubectl).WithArguments(ctx, "", "explain", "accessibleclusters.access").Should(ContainSubstring("droppedGroups"))
		Eventually(Get(hub.Config, "/openapi/v2")).WithPolling(time.Second).Should(Answer(200, "io.fleetauth.proxy.v1.AccessibleCluster"))
		Expect(hub.Kubectl(ctx, "", "get", "clusters", "-o=name")).To(Equal("cluster.fleetauth.io/m1\n"))
		Remove(hub, Namespace(hub, nil))
		Expect(hub.APIServer.Log()[logged:]).NotTo(MatchRegexp(`(?m)^[EW]\d.*fleetauth`))
	})
})
