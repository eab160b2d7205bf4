package cli_test

import (
	"io"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("A member that cannot work", func() {
	// behind returns the flag for an admin's token at a proxy in front of m1.
	behind := func(handle func(token string) testfleet.Interceptor) string {
		Bind(m1, "cluster-admin", testfleet.Account("default", "admin"))
		login := m1.WithToken(Must(m1.Token(ctx, "default", "admin")))
		Eventually(Can(login, "delete", "secrets", "")).Should(BeTrue())
		login.Host = "https://" + Intercept(m1, handle(login.BearerToken))
		return "--cluster-kubeconfig=" + Kubeconfig(login)
	}

	It("is refused by join, and closed if declared, when it does not enforce RBAC", func() {
		open := Must(fleet.AddServer(ctx, testfleet.ServerOptions{Name: "open", Authorization: "AlwaysAllow"}))
		DeferCleanup(open.Stop)
		expectNoWrite(func() {
			Expect(plugin("join", "open", adminOf(open))).To(fail("does not enforce RBAC", "--authorization-mode"))
		})
		Expect(traces(open)).To(BeEmpty())

		cluster := Declare(hub.Cluster, Must(open.Prepare(ctx, "open", Unique("accounts"))))
		Eventually(Condition(hub, cluster, v1alpha1.ConditionSupported)).Should(Failing("RBACNotEnforced"))
		Grant(hub, "open", testfleet.User("alice"))
		Eventually(Get(testfleet.Via(hub.Login("alice"), "open"), "/api")).Should(Answer(503, "does not enforce RBAC"))
		Expect(plugin("doctor", "--cluster=open")).To(sayNo("RBACNotEnforced"))
	})

	It("is refused before any write when it has no SelfSubjectReview", func() {
		admin := behind(func(string) testfleet.Interceptor {
			return func(w http.ResponseWriter, r *http.Request, member http.Handler) {
				if strings.HasSuffix(r.URL.Path, "/selfsubjectreviews") {
					http.NotFound(w, r)
					return
				}
				member.ServeHTTP(w, r)
			}
		})
		expectNoWrite(func() { Expect(plugin("join", "old", admin)).To(fail("SelfSubjectReview", "1.28")) })
	})

	It("is refused before any write when its endpoint takes no ServiceAccount token, unless another is given", func() {
		admin := behind(func(token string) testfleet.Interceptor {
			return func(w http.ResponseWriter, r *http.Request, member http.Handler) {
				if r.Header.Get("Authorization") != "Bearer "+token {
					http.Error(w, "must authenticate", http.StatusUnauthorized)
					return
				}
				member.ServeHTTP(w, r)
			}
		})
		name := Unique("proxied")
		expectNoWrite(func() {
			Expect(plugin("join", name, admin)).To(fail("no ServiceAccount token", "Rancher", "--endpoint"))
		})
		unjoinLater(name, m1)
		Expect(plugin("join", name, admin, "--endpoint="+m1.Config.Host)).To(succeed("is Ready"))
	})

	It("does not cost the hub its good tokens when it issues none", func() {
		name := join(m1)
		before := secretsOf(name)
		admin := behind(func(string) testfleet.Interceptor {
			return func(w http.ResponseWriter, r *http.Request, member http.Handler) {
				if !strings.HasSuffix(r.URL.Path, "/token") {
					member.ServeHTTP(w, r)
					return
				}
				w.Header().Set("Content-Type", "application/json")
				_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": "Status", "status": "Success"}`)
			}
		})
		Expect(plugin("join", name, admin)).To(fail("not stored"))
		Expect(secretsOf(name)).To(HaveExactElements(HaveField("ResourceVersion", before[0].ResourceVersion), HaveField("ResourceVersion", before[1].ResourceVersion)))
	})
})
