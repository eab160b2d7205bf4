package cli_test

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/access"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("request and lock", Ordered, ContinueOnFailure, func() {
	var name, user, asker, approver string
	BeforeAll(func() { name = join(m1) })
	BeforeEach(func() {
		user = Unique("user")
		asker, approver = as(hub.Login(user, "oncall")), as(hub.Login("sam", "sre"))
		DeferCleanup(func() { Expect(hub.DeleteAllOf(ctx, &v1alpha1.AccessRequest{})).To(Succeed()) })
	})
	// ask returns the request's name, and a channel for the end of the command that waits for it.
	ask := func(policy string) (string, <-chan result) {
		ended := make(chan result, 1)
		go func() {
			defer GinkgoRecover()
			ended <- plugin("request", policy, asker, "--for=2h", "--reason=INC-4711\n")
		}()
		Eventually(plugin).WithArguments("requests", approver).Should(succeed("waits for you", user, "INC-4711"))
		return decoded[v1alpha1.AccessRequestList](plugin("requests", asker, "-o=json")).Items[0].Name, ended
	}

	It("go from asking to approving, using and revoking", func() {
		policy := Offer(hub, name, func(spec *v1alpha1.AccessPolicySpec) { spec.Roles = []v1alpha1.RoleGrant{Role("edit", "default")} }).Name
		Expect(plugin("request", asker)).To(succeed(policy, name, "edit in default", "4h"))
		Expect(plugin("request", "--as=stranger")).To(succeed("No AccessPolicy"))
		request, ended := ask(policy)
		Expect(plugin("requests", as(hub.Login("colleague", "oncall")))).To(succeed("You have no request"))
		Expect(plugin("approve", request, as(hub.Login(user, "sre")))).To(fail("your own request"))
		Expect(plugin("approve", request, approver, "--dry-run")).To(succeed(user, "edit in default"))
		Expect(plugin("approve", request, approver, "--dry-run", "--for=9h")).To(fail("error: the hub refuses: an approval may shorten"))
		Consistently(ended).ShouldNot(Receive())

		Expect(plugin("approve", request, approver, "--for=30m")).To(succeed("30m", "is Active"))
		Eventually(ended).Should(Receive(And(succeed("is Active on "+name, "approved by sam"), HaveField("Err", ContainSubstring("kubectl fleetauth approve "+request)))))
		login := testfleet.Via(hub.Login(user), name)
		Eventually(Can(login, "create", "configmaps", "default")).Should(BeTrue())
		Expect(plugin("access", asker).Out).To(MatchRegexp(name + ` +edit +default +20\S+ +AccessRequest/` + request))

		Expect(plugin("revoke", request, approver)).To(succeed("is Revoked: revoked by sam"))
		Expect(Get(login, "/api")()).To(Answer(http.StatusForbidden))
		Expect(plugin("revoke", request, asker)).To(fail("has ended"))
	})

	It("exit with 3 for a request that is denied, and with 1 for one outside the policy", func() {
		policy := Offer(hub, name, nil).Name
		request, ended := ask(policy)
		Expect(plugin("deny", request, approver, "--reason=use staging")).To(succeed("is Denied"))
		Eventually(ended).Should(Receive(sayNo("denied by sam: use staging")))
		Expect(plugin("request", policy, asker, "--for=1d", "--reason=r")).To(fail("at most 4h"))
		Expect(plugin("request", policy, approver, "--reason=r")).To(fail("names you as a requester"))
		Expect(decoded[v1alpha1.AccessRequest](plugin("request", policy, asker, "--reason=r", "--wait=false", "-o=json")).Spec).
			To(And(HaveField("Duration", BeEquivalentTo("1h")), HaveField("Cluster", name)))
	})

	It("say when an active request's role cannot be bound", func() {
		policy := Offer(hub, name, func(spec *v1alpha1.AccessPolicySpec) {
			spec.Approvals, spec.Roles = new(0), []v1alpha1.RoleGrant{Role("absent")}
		})
		Expect(plugin("request", policy.Name, asker, "--reason=r")).To(fail("not bound in full", "absent does not exist"))
	})

	It("show a Lock wherever access is shown", func() {
		lock := Unique("lock")
		Expect(plugin("grant", bindingName(), "--group=oncall", "--user="+user, "--cluster="+name, "--clusterrole=view")).To(succeed())
		Expect(plugin("lock", lock, "--user="+user, "--cluster=absent", "--reason=left")).To(fail("no Cluster"))
		Expect(plugin("lock", lock, "--group=root", "--reason=left", "--as=root", "--as-group=root", "--as-group=system:masters")).To(misuse("would name you"))
		Expect(plugin("lock", lock, "--user="+user+"\r\n", "--reason=left", "--for=14d")).To(succeed("holds on every cluster"))
		Expect(plugin("lock", lock, "--user=other", "--reason=left")).To(fail("--overwrite"))

		Eventually(plugin).WithArguments("explain", name, asker).Should(sayNo("Locked out by:", lock, "left"))
		Expect(plugin("access", asker)).To(succeed("locked out: left"))
		Expect(plugin("access", "--user="+user, "--group=oncall")).To(succeed("Lock/" + lock))
		Expect(plugin("kubeconfig", asker)).To(sayNo())
		list := decoded[access.Entrants](plugin("who-can", name, "-o=json"))
		Expect(list.Allowed).To(ConsistOf(HaveField("Name", "oncall")))
		Expect(list.Locked).To(ConsistOf(And(HaveField("Name", user), HaveField("Lock.Name", lock))))

		Expect(plugin("unlock", lock)).To(succeed("removed"))
		Eventually(plugin).WithArguments("explain", name, asker).Should(succeed("yes"))
		Expect(plugin("unlock", lock)).To(succeed("no Lock"))

		misspelt := Lock(rbacv1.UserKind, user)
		misspelt.Spec.ClusterNames = []string{"absent"}
		Expect(plugin("doctor").Out).NotTo(ContainSubstring(Create(hub, Lock(rbacv1.UserKind, "other")).Name))
		Create(hub, misspelt)
		Expect(plugin("doctor").Out).To(MatchRegexp(misspelt.Name + " +the hub has no Cluster absent"))
		Expect(plugin("access", "--user=other")).To(succeed("locked out"))
	})
})
