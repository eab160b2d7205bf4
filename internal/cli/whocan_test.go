package cli_test

import (
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/internal/access"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("who-can", func() {
	It("lists those whom the gateway lets in, and those whom it ignores", func() {
		name, timed := join(m1), bindingName()
		Expect(plugin("who-can", name)).To(succeed("Nobody may enter"))
		reading := Allow(hub, testfleet.ProxyRule("get", name), testfleet.User("gus"), testfleet.Group("system:authenticated"), testfleet.User("forged\nrow"))
		Grant(hub, "elsewhere", testfleet.User("hal"))
		Expect(plugin("grant", timed, "--serviceaccount=ci:deployer", "--cluster="+name, "--clusterrole=view", "--for=1h")).To(succeed())

		list := decoded[access.Entrants](plugin("who-can", name, "-o=json"))
		Expect(list.Allowed).To(ConsistOf(
			access.Entrant{Grant: proxyv1.Grant{Kind: "User", Name: "gus", Verbs: []string{"get"}, Binding: "ClusterRoleBinding/" + reading.Name}},
			And(HaveField("Name", "ci/deployer"), HaveField("Binding", "FleetBinding/"+timed), HaveField("Verbs", HaveLen(5)),
				HaveField("ExpiresAt.Time", BeTemporally("~", time.Now().Add(time.Hour), time.Minute)))))
		Expect(list.Ignored).To(ConsistOf(
			And(HaveField("Name", "system:authenticated"), HaveField("Reason", ContainSubstring("reserved"))),
			HaveField("Reason", ContainSubstring("control character"))))
		Expect(plugin("who-can", name)).To(succeed("ci/deployer", "never", "view", "Ignored:", `"forged\nrow"`))
		Eventually(Get(testfleet.Via(hub.Login("gus"), name), "/api")).Should(Answer(http.StatusOK))
		Expect(Get(testfleet.Via(hub.Login("hal"), name), "/api")()).To(Answer(http.StatusForbidden))
	})

	It("fails for a Cluster that does not exist", func() {
		Expect(plugin("who-can", "absent")).To(fail("no Cluster", "kubectl get fcl"))
	})
})
