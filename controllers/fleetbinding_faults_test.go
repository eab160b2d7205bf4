package controllers_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/operator"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

// standBy restarts the operator as a replica that serves but cannot get the lease.
func standBy() {
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.DefaultNamespace, Name: operator.LeaseName},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("another"), LeaseDurationSeconds: new(int32(3600))},
	}
	Expect(hub.Create(ctx, lease)).To(Succeed())
	restart(func(options *operator.Options) { options.LeaderElect = true }, nil)
	DeferCleanup(func() { restart(nil, func() { Remove(hub, lease) }) })
}

var managerLimits = []TableEntry{
	Entry("while the manager may only read", []string{"get", "list", "watch"}), Entry("while it may not even list", []string{"get"}),
}

var _ = Describe("A FleetBinding under faults", func() {
	var o *onboarding
	bindingReady := func(binding *v1alpha1.FleetBinding) AsyncAssertion {
		return EventuallyWithOffset(1, Condition(hub, binding, v1alpha1.ConditionReady))
	}
	BeforeEach(func() {
		o = prepare(m1)
	})
	declare := func() { AwaitReady(hub, Declare(hub.Cluster, o)) }

	It("withdraws a subject, a namespace and a whole object that were removed while the operator was stopped", func() {
		declare()
		kept, dropped := Namespace(m1, nil).Name, Namespace(m1, nil).Name
		narrowed, deleted := FleetBinding("m1", "alice", Role("edit", kept, dropped)), FleetBinding("m1", "carol", Role("view"))
		narrowed.Spec.Subjects = append(narrowed.Spec.Subjects, v1alpha1.Subject{Kind: "User", Name: "bob"})
		AwaitReady(hub, Create(hub, narrowed))
		AwaitReady(hub, Create(hub, deleted))
		Eventually(Can(into(m1, "bob"), "create", "pods", dropped)).Should(BeTrue())

		restart(nil, func() {
			Edit(hub, narrowed, func(b *v1alpha1.FleetBinding) {
				b.Spec.Subjects, b.Spec.Roles[0].Namespaces = b.Spec.Subjects[:1], []string{kept}
			})
			Expect(hub.Delete(ctx, deleted)).To(Succeed())
		})
		for _, user := range []string{"bob", "carol"} {
			Expect(Get(into(m1, user), "/api")()).To(Answer(403))
		}
		Eventually(writtenForBindings(m1)).Should(ConsistOf(HavePrefix("RoleBinding " + kept)))
		Eventually(Exists(hub, &rbacv1.ClusterRoleBinding{ObjectMeta: Named(grant.HubRBACPrefix + deleted.Name)})).Should(BeFalse())
		Consistently(Can(into(m1, "alice"), "create", "pods", dropped)).Should(BeFalse())
		Expect(Can(into(m1, "alice"), "create", "pods", kept)()).To(BeTrue())
	})

	It("withdraws access that was removed while the member was down, and says so until then", func() {
		network := Must(testfleet.NewRelay(ctx, 0, testfleet.Loopback(m1.Port)))
		DeferCleanup(network.Close)
		o.Cluster.Spec.APIEndpoint = "https://" + network.Address
		declare()
		binding := FleetBinding("m1", "local", Role("view"))
		binding.Spec.SubjectsFrom = v1alpha1.SubjectsFromMember
		AwaitReady(hub, Create(hub, binding))
		Eventually(Can(m1.Login("local"), "list", "pods", "")).Should(BeTrue())

		network.Retarget()
		network.Cut()
		Edit(hub, binding, func(b *v1alpha1.FleetBinding) {
			b.Spec.ClusterNames, b.Spec.ClusterSelector = nil, &metav1.LabelSelector{MatchLabels: map[string]string{"no": "match"}}
		})
		bindingReady(binding).Should(Failing("NotSynced", "m1: its bindings are not removed yet"))
		Eventually(Condition(hub, o.Cluster, v1alpha1.ConditionSynced)).ShouldNot(Passing())
		restart(nil, nil)
		Consistently(Condition(hub, binding, v1alpha1.ConditionReady)).Should(Failing("NotSynced", "not removed yet"))

		network.Retarget(testfleet.Loopback(m1.Port))
		bindingReady(binding).Should(Failing("NoClustersMatched"))
		Eventually(Can(m1.Login("local"), "list", "pods", "")).Should(BeFalse())
		AwaitReady(hub, o.Cluster)
	})

	It("shows a removal that the member refuses as not Synced, while the gateway already refuses", func() {
		declare()
		binding := AwaitReady(hub, Create(hub, FleetBinding("m1", "alice", Role("view"))))
		letIn := lockOut(m1)
		Remove(hub, binding)
		Eventually(Condition(hub, o.Cluster, v1alpha1.ConditionSynced)).Should(Failing("WriteFailed", "deleting ClusterRoleBinding fleetauth:binding:"))
		Expect(Get(into(m1, "alice"), "/api")()).To(Answer(403))
		letIn()
		AwaitReady(hub, o.Cluster)
		Expect(writtenForBindings(m1)()).To(BeEmpty())
	})

	It("withdraws a binding that someone's finalizer holds back", func() {
		declare()
		binding := FleetBinding("m1", "local", Role("view"))
		binding.Spec.SubjectsFrom = v1alpha1.SubjectsFromMember
		AwaitReady(hub, Create(hub, binding))
		held := &rbacv1.ClusterRoleBinding{ObjectMeta: Named(grant.BindingGroupPrefix + binding.Name + ":clusterrole:view")}
		Edit(m1, held, func(b *rbacv1.ClusterRoleBinding) { b.Finalizers = []string{"example.com/hold"} })
		DeferCleanup(func() { Expect(m1.Merge(ctx, held, `{"metadata": {"finalizers": null}}`)).To(Succeed()) })
		Expect(Can(m1.Login("local"), "list", "pods", "")()).To(BeTrue())
		Remove(hub, binding)
		Eventually(Can(m1.Login("local"), "list", "pods", "")).Should(BeFalse())
	})

	It("ends expired rights and their streams within a second with no leader, and keeps the permanent ones", func() {
		declare()
		AwaitReady(hub, Create(hub, FleetBinding("m1", "alice", Role("view"))))
		alice := into(m1, "alice")
		extra := FleetBinding("m1", "alice", Role("edit"))
		extra.Spec.ExpiresAt = &metav1.Time{Time: time.Now().Add(time.Hour)}
		AwaitReady(hub, Create(hub, extra))
		AwaitReady(hub, Create(hub, FleetBinding("m1", "bob", Role("view"))))
		standBy()
		Eventually(Can(alice, "create", "pods", "default")).Should(BeTrue())
		elevated, bystander := Watch(alice), Watch(into(m1, "bob"))

		expiry := time.Now().Add(3 * time.Second).Truncate(time.Second)
		Edit(hub, extra, func(b *v1alpha1.FleetBinding) { b.Spec.ExpiresAt.Time = expiry })
		Eventually(elevated).Should(BeClosed())
		Expect(time.Now()).To(And(BeTemporally(">=", expiry), BeTemporally("<", expiry.Add(time.Second))))
		Expect(Can(alice, "create", "pods", "default")()).To(BeFalse())
		Expect(Can(alice, "list", "pods", "default")()).To(BeTrue())
		Expect(bystander).NotTo(BeClosed())
		Expect(written(m1)()).To(ContainElement(HaveSuffix(":edit")), "a leader was running")
	})

	DescribeTable("gives a new subject none of the roles that the same edit took away", func(verbs []string) {
		declare()
		binding := AwaitReady(hub, Create(hub, FleetBinding("m1", "alice", Role("edit", "default"))))
		Grant(hub, "m1", testfleet.User("bob"))
		Eventually(Can(into(m1, "alice"), "create", "pods", "default")).Should(BeTrue())
		Eventually(WhoAmI(into(m1, "bob"))).Should(Seen("bob"))
		letIn := limitManager(m1, verbs...)
		Edit(hub, binding, func(b *v1alpha1.FleetBinding) { b.Spec.Subjects[0].Name, b.Spec.Roles[0].ClusterRole = "bob", "view" })
		bindingReady(binding).Should(Failing("NotSynced"))
		Consistently(Can(into(m1, "bob"), "create", "pods", "default")).Should(BeFalse())
		letIn()
		Eventually(Can(into(m1, "bob"), "list", "pods", "default")).Should(BeTrue())
	}, managerLimits)

	DescribeTable("keeps its callers' access when it gains a role that cannot be written yet", func(verbs []string) {
		declare()
		binding := AwaitReady(hub, Create(hub, FleetBinding("m1", "alice", Role("view", "default"))))
		Eventually(Can(into(m1, "alice"), "list", "pods", "default")).Should(BeTrue())
		limitManager(m1, verbs...)
		Edit(hub, binding, func(b *v1alpha1.FleetBinding) { b.Spec.Roles = append(b.Spec.Roles, Role("edit")) })
		bindingReady(binding).Should(Failing("NotSynced", "forbidden"))
		Consistently(Can(into(m1, "alice"), "list", "pods", "default")).Should(BeTrue())
	}, managerLimits)

	It("lets a revocation overtake a long run of slow writes", func() {
		var slowWrites atomic.Int32
		o.Cluster.Spec.APIEndpoint = "https://" + Intercept(m1, func(w http.ResponseWriter, r *http.Request, member http.Handler) {
			if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/rolebindings") {
				slowWrites.Add(1)
				<-time.After(500 * time.Millisecond)
			}
			member.ServeHTTP(w, r)
		})
		declare()
		leaver := FleetBinding("m1", "local", Role("view"))
		leaver.Spec.SubjectsFrom = v1alpha1.SubjectsFromMember
		AwaitReady(hub, Create(hub, leaver))
		long := FleetBinding("m1", "alice")
		for i := range 60 {
			long.Spec.Roles = append(long.Spec.Roles, Role(fmt.Sprint("role-", i), "default"))
		}
		Create(hub, long)
		Eventually(slowWrites.Load).ShouldNot(BeZero())
		Edit(hub, leaver, func(b *v1alpha1.FleetBinding) { b.Spec.Subjects[0].Name = "someone-else" })
		Eventually(Can(m1.Login("local"), "list", "pods", "")).Should(BeFalse())
		Expect(slowWrites.Load()).To(BeNumerically("<", 30))
	})

	DescribeTable("callers keep their access when a grant is added", func(disable func()) {
		declare()
		Grant(hub, "m1", testfleet.Group("old"))
		alice := into(m1, "alice", "old", "new")
		Eventually(WhoAmI(alice)).Should(Seen("fleetauth:user:alice", "old"))
		disable()
		codes := Traffic(alice, "/api")

		Grant(hub, "m1", testfleet.Group("new"), testfleet.User("alice"), testfleet.User("bob"))
		Create(hub, FleetBinding("m1", "alice", Role("view")))
		Eventually(Get(into(m1, "bob"), "/api")).Should(Answer(403, "not reached the member"))
		Consistently(WhoAmI(alice)).Should(Seen("fleetauth:user:alice", "old"))
		Expect(codes()).To(And(HaveLen(1), HaveKey(200)))
	},
		Entry("while no reconciler runs", standBy),
		Entry("while the reconciler cannot write to the member", func() { lockOut(m1) }),
	)
})
