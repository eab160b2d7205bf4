package operator_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

// startPrometheus scrapes a replica in two jobs, of which one expects the wrong name in its certificate.
func startPrometheus(replica *testfleet.Operator, scraper *rest.Config) *rest.Config {
	dir, address := GinkgoT().TempDir(), testfleet.Loopback(testfleet.FreePort())
	job := func(name, serverName string) string {
		return fmt.Sprintf("- {job_name: %s, scheme: https, authorization: {credentials: %s}, tls_config: {ca_file: ca.crt, server_name: %s}, static_configs: [{targets: [%q]}]}\n",
			name, scraper.BearerToken, serverName, testfleet.Loopback(replica.Metrics))
	}
	config := "global: {scrape_interval: 2s}\nscrape_configs:\n" + job("right", "fleetauth-gateway.fleetauth-system.svc") + job("wrong", "other.invalid")
	Expect(errors.Join(os.WriteFile(dir+"/config.yaml", []byte(config), 0o600), os.WriteFile(dir+"/ca.crt", scraper.CAData, 0o600))).To(Succeed())
	DeferCleanup(Must(fleet.Run("prometheus", "prometheus", "--config.file="+dir+"/config.yaml", "--storage.tsdb.path="+dir, "--web.listen-address="+address)).Kill)
	return &rest.Config{Host: "http://" + address}
}

var _ = Describe("The operator's metrics", func() {
	var replica *testfleet.Operator
	var scraper *rest.Config
	BeforeEach(func() {
		replica = start()
		name := Unique("scraper")
		scraper = Must(hub.OwnPort(ctx, replica.Metrics, Must(hub.Token(ctx, "default", name))))
		Expect(Get(scraper, "/metrics")()).To(Answer(403, "fleetauth-metrics-reader"))
		Bind(hub, "fleetauth-metrics-reader", testfleet.Account("default", name))
		Eventually(Get(scraper, "/metrics")).Should(Answer(200))
	})
	scrape := func() string { return Must(Get(scraper, "/metrics")()).Body }

	It("need a token that the hub accepts, whose reviews are cached", func() {
		for _, token := range []string{"", "not-a-token"} {
			Expect(Get(Must(hub.OwnPort(ctx, replica.Metrics, token)), "/metrics")()).To(Answer(401))
		}
		reviews := func() int {
			count := regexp.MustCompile(`rest_client_requests_total{code="201",[^}]*} (\d+)`).FindStringSubmatch(scrape())
			return Must(strconv.Atoi(count[1]))
		}
		before := reviews()
		for range 20 {
			scrape()
		}
		Expect(reviews() - before).To(BeNumerically("<=", 4))
	})

	It("are beside Go's profiles, which take a right of their own", func() {
		Expect(Get(scraper, "/debug/pprof/goroutine?debug=1")()).To(Answer(403, "nonResourceURLs"))
		Allow(hub, rbacv1.PolicyRule{NonResourceURLs: []string{"/debug/pprof/*"}, Verbs: []string{"get"}}, testfleet.Group("system:serviceaccounts:default"))
		Eventually(Get(scraper, "/debug/pprof/goroutine?debug=1")).Should(Answer(200, "goroutine profile"))
	})

	It("have every series, and no user, path or unknown cluster in a label", func() {
		o := declare(m1, nil)
		Bind(hub, "cluster-admin", testfleet.User("private-name"))
		Expect(Get(into(m1, "private-name"), "/private-path")()).To(Answer(403))
		Expect(Get(testfleet.Via(hub.Config, "private-cluster"), "/api")()).To(Answer(404))
		AwaitReady(hub, Create(hub, FleetBinding("m1", "private-name", Role("view"))))
		Watch(into(m1, "private-name"))
		Expect(Get(into(m1, "private-name"), "/api")()).To(Answer(200))
		Expect(m1.Delete(ctx, &rbacv1.ClusterRole{ObjectMeta: Named(v1alpha1.ImpersonatorName)})).To(Succeed())

		for _, series := range []string{
			`fleetauth_cluster_ready{cluster="m1"} 1`, `fleetauth_index_current 1`, `fleetauth_propagation_seconds_count [1-9]`,
			`fleetauth_drift_repairs_total{cluster="m1"} 1`, `fleetauth_cluster_token_expiry_timestamp_seconds{cluster="m1"} [1-9]`,
			`fleetauth_gateway_requests_total{cluster="m1",code="200"} 1`, `fleetauth_gateway_requests_total{cluster="",code="404"} 1`,
			`fleetauth_gateway_request_duration_seconds_count 1`, `fleetauth_gateway_open_streams 1`, `fleetauth_gateway_denials_total{reason="no_grant"} [1-9]`,
		} {
			Eventually(func() []string { return regexp.MustCompile(`(?m)^fleetauth_.*`).FindAllString(scrape(), -1) }).Should(ContainElement(MatchRegexp(series)))
		}
		Expect(scrape()).NotTo(ContainSubstring("private"))
		Remove(hub, o.Cluster)
		Eventually(scrape).ShouldNot(ContainSubstring(`cluster="m1"`))
	})

	It("show a pending request, access that nobody approved, and a failing FleetBinding", func() {
		declare(m1, nil)
		attended, unattended := Offer(hub, "m1", nil), Offer(hub, "m1", func(spec *v1alpha1.AccessPolicySpec) { spec.Approvals = new(0) })
		for _, policy := range []*v1alpha1.AccessPolicy{attended, unattended} {
			request := Request(policy, "private-name", "m1")
			Expect(ClientFor(hub, hub.Login("private-name", "oncall")).Create(ctx, request)).To(Succeed())
			DeferCleanup(func() { Remove(hub, request) })
		}
		failing := Create(hub, FleetBinding("m1", "someone", Role("absent")))
		Eventually(scrape).Should(And(
			ContainSubstring(`fleetauth_access_requests{phase="Pending",policy="`+attended.Name+`"} 1`),
			ContainSubstring(`fleetauth_access_request_pending_since_timestamp_seconds{policy="`+attended.Name),
			ContainSubstring(`fleetauth_access_unapproved_timestamp_seconds{cluster="m1",policy="`+unattended.Name),
			ContainSubstring(`fleetauth_fleetbinding_failing{fleetbinding="`+failing.Name+`"} 1`)))
		Expect(scrape()).NotTo(Or(ContainSubstring("private-name"), ContainSubstring(`cluster="m1",policy="`+attended.Name+`"`)))
	})

	It("are scraped by a real Prometheus, which verifies the certificate", func() {
		Needs("prometheus", "prometheus")
		prometheus := startPrometheus(replica, scraper)
		for job, up := range map[string]string{"right": `,"1"]`, "wrong": `,"0"]`} {
			Eventually(Get(prometheus, "/api/v1/query?query="+url.QueryEscape(`up{job="`+job+`"}`))).Should(Answer(200, up))
		}
	})

	It("have alert rules that pass promtool, are in the manual, and name only series that exist", func() {
		Needs("promtool", "prometheus")
		var rule struct{ Spec json.RawMessage }
		Expect(yaml.Unmarshal(Must(os.ReadFile(filepath.Join(testfleet.Root(), "config", "prometheus", "rules.yaml"))), &rule)).To(Succeed())
		file := filepath.Join(GinkgoT().TempDir(), "rules.json")
		Expect(os.WriteFile(file, rule.Spec, 0o600)).To(Succeed())
		Expect(testfleet.Output(exec.CommandContext(ctx, "promtool", "check", "rules", file), "")).To(MatchRegexp(`SUCCESS: [1-9]\d* rules`))
		var defined string
		for _, source := range Must(filepath.Glob(filepath.Join(testfleet.Root(), "internal", "metrics", "*.go"))) {
			defined += string(Must(os.ReadFile(source)))
		}
		for _, name := range regexp.MustCompile(`fleetauth_\w+`).FindAllString(string(rule.Spec), -1) {
			Expect(defined).To(ContainSubstring(strconv.Quote(name)))
		}
		alert := regexp.MustCompile(`Fleetauth[A-Z]\w+`)
		manual := Must(os.ReadFile(filepath.Join(testfleet.Root(), "docs", "operations.md")))
		Expect(alert.FindAllString(string(manual), -1)).To(ConsistOf(alert.FindAllString(string(rule.Spec), -1)))
		Must(hub.Kubectl(ctx, "", "kustomize", filepath.Join(testfleet.Root(), "config", "prometheus")))
	})
})
