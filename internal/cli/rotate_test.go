package cli_test

import (
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("rotate", func() {
	It("has revoked the old tokens when it returns, and the member stays open", func() {
		name := join(m1, "--token-lifetime=3h")
		old := secretsOf(name)
		for _, secret := range old {
			Expect(Get(bearing(m1, secret), "/api")()).To(Answer(http.StatusOK))
		}
		reads := rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list"}}
		Allow(hub, reads, testfleet.User("reader"))
		Allow(m1, reads, testfleet.User("deleter"))
		Allow(m1, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"serviceaccounts"}, Verbs: []string{"delete"}}, testfleet.User("deleter"))
		expectNoWrite(func() {
			Eventually(plugin).WithArguments("rotate", name, adminOf(m1), as(hub.Login("reader"))).Should(fail("can be written", "forbidden"))
			Eventually(plugin).WithArguments("rotate", name, "--cluster-kubeconfig="+Kubeconfig(m1.Login("deleter"))).Should(fail("can be created", "forbidden"))
			Expect(plugin("rotate", name, adminOf(m2))).To(fail("is not the member"))
			Expect(plugin("rotate", "absent", adminOf(m1))).To(fail("no Cluster", "join"))
		})

		Expect(plugin("rotate", name, adminOf(m1))).To(succeed("revoked"))
		for i, secret := range secretsOf(name) {
			Expect(Get(bearing(m1, old[i]), "/api")()).To(Answer(http.StatusUnauthorized))
			Expect(Get(bearing(m1, secret), "/api")()).To(Answer(http.StatusOK))
		}
		Expect(clusterNamed(name).Status.TokenExpiry.Time).To(BeTemporally("~", time.Now().Add(3*time.Hour), time.Minute))
		expectOpen(name)
	})
})
