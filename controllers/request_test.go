package controllers_test

import (
	"fmt"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/operator"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("An AccessRequest", Ordered, ContinueOnFailure, func() {
	const configMaps = "/api/v1/namespaces/default/configmaps"
	var user string
	var author client.Client
	var cluster *v1alpha1.Cluster
	BeforeAll(func() {
		cluster = onboard(m1).Cluster
		onboard(m2)
	})
	BeforeEach(func() {
		user = Unique("user")
		author = hubAs(user, "oncall", "sre")
		DeferCleanup(func() { Expect(hub.DeleteAllOf(ctx, &v1alpha1.AccessRequest{})).To(Succeed()) })
	})
	ask := func(policy *v1alpha1.AccessPolicy, phase v1alpha1.Phase) *v1alpha1.AccessRequest {
		GinkgoHelper()
		request := Request(policy, user, "m1")
		Expect(author.Create(ctx, request)).To(Succeed())
		return AwaitPhase(hub, request, phase)
	}
	change := func(as client.Client, request *v1alpha1.AccessRequest, spec string) error {
		return as.Patch(ctx, request, mergePatch(`{"spec": `+spec+`}`))
	}
	approve := func(request *v1alpha1.AccessRequest, approver string) error {
		return change(hubAs(approver, "sre"), request, fmt.Sprintf(`{"approvals": [{"approver": %q}]}`, approver))
	}
	refused := func(why string) types.GomegaMatcher { return MatchError(ContainSubstring(why)) }
	unattended := func(spec *v1alpha1.AccessPolicySpec) { spec.Approvals = new(0) }
	expectIn := func() { Eventually(Get(into(m1, user), configMaps)).WithOffset(1).Should(Answer(http.StatusOK)) }
	expectOut := func() { Eventually(Get(into(m1, user), "/api")).WithOffset(1).Should(Answer(http.StatusForbidden)) }

	It("gives its author the policy's roles on one cluster, from the last approval, for the shortest time named", func() {
		request := ask(Offer(hub, "m1", func(spec *v1alpha1.AccessPolicySpec) {
			spec.ClusterNames, spec.AllClusters, spec.Approvals = nil, true, new(2)
		}), v1alpha1.PhasePending)
		Expect(approve(request, "sam")).To(Succeed())
		AwaitPhase(hub, request, v1alpha1.PhasePending, "1 of 2")
		Expect(change(hubAs("sam", "sre"), request, `{"approvals": [{"approver": "sam"}, {"approver": "sam"}]}`)).To(refused("Duplicate"))
		Expect(change(hubAs("tess", "sre"), request, `{"approvals": [{"approver": "tess"}]}`)).To(refused("cannot be changed"))
		Expect(Get(into(m1, user), "/api")()).To(Answer(http.StatusForbidden))

		approved := time.Now().Truncate(time.Second)
		Expect(change(hubAs("tess", "sre"), request, `{"approvals": [{"approver": "sam"}, {"approver": "tess", "duration": "5s"}]}`)).To(Succeed())
		status := AwaitPhase(hub, request, v1alpha1.PhaseActive, "sam, tess").Status
		Expect(status.StartedAt.Time).To(BeTemporally(">=", approved))
		Expect(status.ExpiresAt.Sub(status.StartedAt.Time)).To(Equal(5 * time.Second))
		expectIn()
		Expect(Can(into(m1, user), "create", "configmaps", "default")()).To(BeFalse())
		Expect(Get(into(m2, user), "/api")()).To(Answer(http.StatusForbidden))
		Expect(Get(into(m1, "colleague", "oncall"), "/api")()).To(Answer(http.StatusForbidden))
		Expect(string(running.Audit.Contents())).To(ContainSubstring(`"requests":["` + request.Name + `"]`))

		Expect(AwaitPhase(hub, request, v1alpha1.PhaseExpired).Status.EndedAt).To(Equal(status.ExpiresAt))
		expectOut()
		Eventually(writtenForBindings(m1)).Should(BeEmpty())
		Eventually(Events(hub, request)).Should(ContainElements(HavePrefix("Pending: "+user), HavePrefix("Active: "), HavePrefix("Expired: ")))
	})

	It("is refused by the hub unless it is the caller's own, unanswered, and within the policy", func() {
		policy := Offer(hub, "m1", nil)
		for why, edit := range map[string]func(*v1alpha1.AccessRequest){
			"for its author alone":    func(r *v1alpha1.AccessRequest) { r.Spec.Requester = "someone" },
			"may have no approvals":   func(r *v1alpha1.AccessRequest) { r.Spec.Approvals = []v1alpha1.Approval{{Approver: "sam"}} },
			"does not cover":          func(r *v1alpha1.AccessRequest) { r.Spec.Cluster = "m2" },
			"for at most 4h":          func(r *v1alpha1.AccessRequest) { r.Spec.Duration = "4h1s" },
			"a time above zero":       func(r *v1alpha1.AccessRequest) { r.Spec.Duration = "-1h" },
			"on one line":             func(r *v1alpha1.AccessRequest) { r.Spec.Reason = "a\nb" },
			"policyGeneration: 1":     func(r *v1alpha1.AccessRequest) { r.Spec.PolicyGeneration = 2 },
			"no AccessPolicy absent":  func(r *v1alpha1.AccessRequest) { r.Spec.Policy = "absent" },
			"no owner and no finaliz": func(r *v1alpha1.AccessRequest) { r.Finalizers = []string{"example.com/keep"} },
		} {
			request := Request(policy, user, "m1")
			edit(request)
			Expect(author.Create(ctx, request)).To(refused(why))
		}
		Expect(hubAs("sam", "sre").Create(ctx, Request(policy, "sam", "m1"))).To(refused("cannot create"))
		Expect(hubAs("root", "system:masters").Create(ctx, Request(policy, "root", "m1"))).To(refused("names you as a requester"))

		forged := Request(policy, user, "m1")
		forged.Status = v1alpha1.AccessRequestStatus{Phase: v1alpha1.PhaseActive}
		Expect(author.Create(ctx, forged)).To(Succeed())
		AwaitPhase(hub, forged, v1alpha1.PhasePending)
		Expect(author.Status().Patch(ctx, forged, mergePatch(`{"status": {"phase": "Active"}}`))).To(refused("cannot patch"))
	})

	It("takes an answer only from another person whom the policy names, in their own name", func() {
		request, colleague := ask(Offer(hub, "m1", nil), v1alpha1.PhasePending), hubAs("colleague", "oncall")
		Expect(approve(request, user)).To(refused("your own request"))
		Expect(change(author, request, `{"approvals": [{"approver": "sam"}]}`)).To(refused("your own name"))
		Expect(change(hubAs("sam", "sre"), request, `{"approvals": [{"approver": "sam"}, {"approver": "tess"}]}`)).To(refused("your own name"))
		Expect(change(hubAs("sam", "sre"), request, `{"denial": {"approver": "tess", "reason": "no"}}`)).To(refused("your own name"))
		Expect(change(hubAs("sam", "sre"), request, `{"revokedBy": "tess"}`)).To(refused("your own name"))
		Expect(change(hubAs("sam", "sre"), request, `{"approvals": [{"approver": "sam", "duration": "2h"}]}`)).To(refused("may shorten"))
		Expect(change(hubAs("root", "system:masters"), request, `{"approvals": [{"approver": "root"}]}`)).To(refused("as an approver"))
		for _, answer := range []string{`{"approvals": [{"approver": "colleague"}]}`, `{"denial": {"approver": "colleague", "reason": "no"}}`, `{"revokedBy": "colleague"}`} {
			Expect(change(colleague, request, answer)).To(refused("as an approver"))
		}
		Expect(colleague.Patch(ctx, request, mergePatch(`{"metadata": {"labels": {"a": "b"}}}`))).To(refused("someone else's"))

		Expect(change(hubAs("sam", "sre"), request, `{"denial": {"approver": "sam", "reason": "use staging"}}`)).To(Succeed())
		AwaitPhase(hub, request, v1alpha1.PhaseDenied, "sam: use staging")
		Expect(approve(request, "tess")).To(refused("has ended"))
		Expect(change(author, request, `{"denial": null}`)).To(refused("cannot be changed"))
	})

	It("cannot be changed after approval, and once revoked stays as a record that gives nothing", func() {
		request := ask(Offer(hub, "m1", nil), v1alpha1.PhasePending)
		Expect(approve(request, "sam")).To(Succeed())
		stream := Watch(into(m1, user))
		for _, edit := range []string{`{"duration": "2h"}`, `{"cluster": "m2"}`, `{"reason": "other"}`, `{"requester": "other"}`, `{"policy": "other"}`, `{"approvals": null}`} {
			Expect(change(author, request, edit)).NotTo(Succeed(), edit)
		}
		Expect(change(author, request, `{"revokedBy": "`+user+`"}`)).To(Succeed())
		Eventually(stream).Should(BeClosed())
		Expect(AwaitPhase(hub, request, v1alpha1.PhaseRevoked, user).Status).To(And(HaveField("StartedAt", Not(BeNil())), HaveField("EndedAt", Not(BeNil()))))

		Bind(hub, "cluster-admin", testfleet.User(user))
		Eventually(func() error { return author.Delete(ctx, request) }).Should(refused("may not delete"))
		Expect(author.Patch(ctx, request, mergePatch(`{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "x", "uid": "1"}]}}`))).To(refused("no owner"))
		Expect(change(author, request, `{"revokedBy": null}`)).To(refused("cannot be changed"))
		Expect(hub.Status().Patch(ctx, request, mergePatch(`{"status": {"phase": "Active"}}`))).To(refused("never goes back"))
		restart(nil, nil)
		Consistently(Get(into(m1, user), "/api")).Should(Answer(http.StatusForbidden))
	})

	It("cannot be approved under a policy that was widened or made anew since, even while no operator ran", func() {
		widened, remade := Offer(hub, "m1", nil), Offer(hub, "m1", nil)
		requests := []*v1alpha1.AccessRequest{ask(widened, v1alpha1.PhasePending), ask(remade, v1alpha1.PhasePending)}
		unseen := Request(widened, user, "m1")
		restart(nil, func() {
			Expect(author.Create(ctx, unseen)).To(Succeed())
			Edit(hub, widened, func(policy *v1alpha1.AccessPolicy) {
				policy.Spec.Roles, policy.Spec.Approvals = []v1alpha1.RoleGrant{Role("cluster-admin")}, new(0)
			})
			Remove(hub, remade)
			Create(hub, &v1alpha1.AccessPolicy{ObjectMeta: Named(remade.Name), Spec: remade.Spec})
			for _, request := range requests {
				Eventually(func() error {
					return hubAs("sam", "sre").Patch(ctx, request.DeepCopy(), mergePatch(`{"spec": {"approvals": [{"approver": "sam"}]}}`), client.DryRunAll)
				}).Should(Or(refused("has changed"), refused("as an approver")))
			}
		})
		for _, request := range append(requests, unseen) {
			AwaitPhase(hub, request, v1alpha1.PhaseDenied, "has changed")
		}
		expectOut()
	})

	It("needs no approver under a policy that says so, and outlasts only a change that takes nothing away", func() {
		policy := Offer(hub, "m1", unattended)
		request := ask(policy, v1alpha1.PhaseActive)
		Eventually(Events(hub, request)).Should(ContainElement(HavePrefix("ActiveWithoutApproval: " + user)))
		Edit(hub, policy, func(policy *v1alpha1.AccessPolicy) { policy.Spec.Roles = append(policy.Spec.Roles, Role("edit")) })
		AwaitOffer(hub, policy, "m1")
		expectIn()
		Consistently(Can(into(m1, user), "create", "configmaps", "default")).Should(BeFalse())
		Edit(hub, policy, func(policy *v1alpha1.AccessPolicy) { policy.Spec.Roles = policy.Spec.Roles[1:] })
		AwaitPhase(hub, request, v1alpha1.PhaseRevoked, "no longer offers")
		expectOut()
	})

	It("ends when its cluster loses the policy's label, and when its FleetBinding or it is deleted", func() {
		label := func(labels map[string]string) {
			Edit(hub, cluster, func(cluster *v1alpha1.Cluster) { cluster.Labels = labels })
		}
		label(map[string]string{"env": "prod"})
		policy := Offer(hub, "m1", func(spec *v1alpha1.AccessPolicySpec) {
			spec.Approvals, spec.ClusterNames, spec.ClusterSelector = new(0), nil, &metav1.LabelSelector{MatchLabels: cluster.Labels}
		})
		request := ask(policy, v1alpha1.PhaseActive)
		expectIn()
		Eventually(func() string { return AwaitPhase(hub, request, v1alpha1.PhaseActive).Status.FleetBinding }).ShouldNot(BeEmpty())
		Remove(hub, &v1alpha1.FleetBinding{ObjectMeta: Named(request.Status.FleetBinding)})
		AwaitPhase(hub, request, v1alpha1.PhaseRevoked, "was deleted")
		expectOut()

		request = ask(policy, v1alpha1.PhaseActive)
		expectIn()
		Remove(hub, request)
		expectOut()

		request = ask(policy, v1alpha1.PhaseActive)
		expectIn()
		label(nil)
		AwaitPhase(hub, request, v1alpha1.PhaseRevoked, "no longer offers")
		expectOut()
	})

	It("leaves alone a FleetBinding that has the name it needs", func() {
		request, other := Request(Offer(hub, "m1", unattended), user, "m1"), FleetBinding("m1", "someone", Role("view"))
		other.Name = v1alpha1.RequestBindingPrefix + request.Name
		Create(hub, other)
		Expect(author.Create(ctx, request)).To(Succeed())
		AwaitPhase(hub, request, v1alpha1.PhaseRevoked, "belongs to someone else")
		Consistently(Exists(hub, other)).Should(BeTrue())
	})

	It("is neither made nor approved by someone who is locked out of the cluster", func() {
		policy := Offer(hub, "m1", nil)
		request, elsewhere := ask(policy, v1alpha1.PhasePending), Lock(rbacv1.UserKind, "tess")
		elsewhere.Spec.ClusterNames = []string{"m2"}
		Create(hub, elsewhere)
		Create(hub, Lock(rbacv1.UserKind, "sam"))
		Create(hub, Lock(rbacv1.GroupKind, "oncall"))
		Eventually(func() error { return author.Create(ctx, Request(policy, user, "m1"), client.DryRunAll) }).Should(refused("left the company"))
		Expect(approve(request, "sam")).To(refused("left the company"))
		Expect(change(hubAs("sam", "sre"), request, `{"revokedBy": "sam"}`)).To(refused("left the company"))
		Expect(approve(request, "tess")).To(Succeed())
		Expect(change(author, request, `{"revokedBy": "`+user+`"}`)).To(Succeed())
	})

	It("is denied if its author is locked out while it waits", func() {
		request := ask(Offer(hub, "m1", nil), v1alpha1.PhasePending)
		AwaitPhase(hub, request, v1alpha1.PhaseDenied, Create(hub, Lock(rbacv1.UserKind, user)).Name)
	})

	It("is denied beyond ten pending, expires unanswered, and is deleted 90 days after its end", func() {
		policy := Offer(hub, "m1", nil)
		var requests []*v1alpha1.AccessRequest
		for range 10 {
			requests = append(requests, ask(policy, v1alpha1.PhasePending))
		}
		Expect(ask(policy, v1alpha1.PhaseDenied).Status.Message).To(ContainSubstring("may have 10"))
		DeferCleanup(func() { restart(nil, nil) })
		skip := func(days int) {
			restart(func(o *operator.Options) { o.Clock = clocktesting.NewFakeClock(time.Now().AddDate(0, 0, days)) }, nil)
		}
		skip(2)
		for _, request := range requests {
			AwaitPhase(hub, request, v1alpha1.PhaseExpired, "not approved within 24h")
		}
		skip(91)
		Eventually(func() ([]v1alpha1.AccessRequest, error) {
			var list v1alpha1.AccessRequestList
			err := hub.List(ctx, &list)
			return list.Items, err
		}).Should(HaveLen(10))
		skip(93)
		Eventually(Exists(hub, requests[0])).Should(BeFalse())
	})

	It("is offered only by someone who may grant the cluster", func() {
		Allow(hub, rbacv1.PolicyRule{APIGroups: []string{"fleetauth.io"}, Resources: []string{"accesspolicies"}, Verbs: []string{"*"}}, testfleet.User(user))
		policy := Offer(hub, "m1", nil)
		Expect(author.Patch(ctx, policy, mergePatch(`{"spec": {"approvals": 0}}`))).To(refused("the verb grant"))
		Expect(author.Create(ctx, &v1alpha1.AccessPolicy{ObjectMeta: Named(Unique("policy")), Spec: policy.Spec})).To(refused("the verb grant"))
		Expect(author.Create(ctx, FleetBinding("m1", user, Role("cluster-admin")))).To(refused("cannot create"))
	})
})
