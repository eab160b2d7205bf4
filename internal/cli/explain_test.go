package cli_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/access"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("explain", Ordered, func() {
	var name string
	BeforeAll(func() { name = join(m1) })

	It("shows someone who cannot read RBAC the identity that the member sees, and its rights", func() {
		binding, login := bindingName(), hub.Login("ivy", "dev", "chess")
		Expect(plugin("grant", binding, "--group=dev", "--cluster="+name, "--clusterrole=view", "-n=default")).To(succeed())
		Eventually(WhoAmI(testfleet.Via(login, name))).Should(Seen("fleetauth:user:ivy", "fleetauth:binding:"+binding, "fleetauth:clusterrole:view/default"))

		explanation := decoded[access.Explanation](plugin("explain", name, as(login), "-o=json"))
		Expect(explanation.Access).To(ConsistOf(And(
			HaveField("User", "fleetauth:user:ivy"), HaveField("Groups", ConsistOf("fleetauth:binding:"+binding, "fleetauth:clusterrole:view/default")),
			HaveField("DroppedGroups", ContainElements("dev", "chess")), HaveField("Bindings", ConsistOf("FleetBinding/"+binding)))))
		Expect(plugin("explain", name, as(login)).Out).To(MatchRegexp(`\ndeployments.apps +\* +get,list,watch\n`))
		Expect(plugin("explain", name, as(login), "-n=kube-public").Out).NotTo(ContainSubstring("deployments"))
		Expect(decoded[access.Explanation](plugin("explain", name, "--as=ivy", "--as-group=dev", "-o=json")).Rules.ResourceRules).
			To(ConsistOf(explanation.Rules.ResourceRules))
	})

	It("says why it cannot list the rights of someone who may only read", func() {
		Allow(hub, testfleet.ProxyRule("get", name), testfleet.User("jo"))
		Eventually(plugin).WithArguments("explain", name, "--as=jo").Should(succeed("The member sees:", "not known", "create"))
	})

	It("says no while a grant has not reached the member", func() {
		Expect(hub.Merge(ctx, clusterNamed(name), `{"spec": {"suspend": true}}`)).To(Succeed())
		Eventually(Condition(hub, clusterNamed(name), v1alpha1.ConditionReady)).Should(Failing(v1alpha1.ReasonSuspended))
		Grant(hub, name, testfleet.User("lou"))
		Eventually(plugin).WithArguments("explain", name, "--as=lou").Should(And(sayNo("Granted by:"), HaveField("Err", ContainSubstring("has not reached the member"))))
		Expect(hub.Merge(ctx, clusterNamed(name), `{"spec": {"suspend": false}}`)).To(Succeed())
		Eventually(plugin).WithArguments("explain", name, "--as=lou").Should(succeed("yes\n"))
	})

	It("shows the name that the member really sees, and says when groups depend on the namespace", func() {
		Create(hub, FleetBinding(name, "mia", Role("view", append(Numbered("absent", 70), "default")...)))
		AwaitReady(hub, Create(hub, FleetBinding(name, "max", Role("view"))))
		Eventually(plugin).WithArguments("explain", name, "--as=mia").Should(succeed("fleetauth:user:mia\n", "those of your roles in a request's namespace", "deployments"))
		Expect(hub.Merge(ctx, clusterNamed(name), `{"spec": {"suspend": true}}`)).To(Succeed())
		DeferCleanup(func() { Expect(hub.Merge(ctx, clusterNamed(name), `{"spec": {"suspend": false}}`)).To(Succeed()) })
		Eventually(Condition(hub, clusterNamed(name), v1alpha1.ConditionReady)).Should(Failing(v1alpha1.ReasonSuspended))
		Expect(plugin("explain", name, "--as=max")).To(succeed("fleetauth:group-member, until"))
	})

	It("exits with 3 for someone who may not enter, and says what to ask for", func() {
		for _, cluster := range []string{name, "absent"} {
			Expect(plugin("explain", cluster, as(hub.Login("kit")))).To(And(sayNo("kit"), HaveField("Err", ContainSubstring("--user=kit --cluster="+cluster))))
		}
	})
})
