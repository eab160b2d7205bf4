package e2e

import (
	"fmt"
	"os"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("A FleetBinding", func() {
	var user string
	var inside *rest.Config
	BeforeEach(func() {
		user = Unique("user")
		inside = through(user)
	})
	ready := func(binding *v1alpha1.FleetBinding) AsyncAssertion {
		return EventuallyWithOffset(1, Condition(hub, binding, v1alpha1.ConditionReady))
	}
	selecting := func(labels map[string]string) *v1alpha1.FleetBinding {
		binding := FleetBinding("", user, Role("view"))
		binding.Spec.ClusterNames, binding.Spec.ClusterSelector = nil, &metav1.LabelSelector{MatchLabels: labels}
		return binding
	}
	bindingsOf := func(cluster *testfleet.Cluster, binding *v1alpha1.FleetBinding) func() (string, error) {
		return func() (string, error) {
			return cluster.Kubectl(ctx, "", "get", "clusterrolebindings,rolebindings,clusterroles", "-A", "-o=name", "-l=fleetauth.io/managed-by=reconciler,fleetauth.io/fleetbinding="+binding.Name)
		}
	}

	It("follows a cluster's label, and opens nothing while none matches", func() {
		binding, cluster := Create(hub, selecting(map[string]string{"team": user})), &v1alpha1.Cluster{ObjectMeta: Named("cz01")}
		ready(binding).Should(Failing("NoClustersMatched"))
		Expect(Get(inside, "/api")()).To(Answer(403))
		Expect(Exists(hub, &rbacv1.ClusterRole{ObjectMeta: Named("fleetauth:grant:" + binding.Name)})()).To(BeFalse())

		Expect(hub.Merge(ctx, cluster, fmt.Sprintf(`{"metadata": {"labels": {"team": %q}}}`, user))).To(Succeed())
		Eventually(Can(inside, "list", "pods", "")).Should(BeTrue())
		Expect(AwaitReady(hub, binding).Status).To(And(HaveField("ClustersMatched", 1), HaveField("ClustersSynced", 1)))
		Expect(Get(testfleet.Via(hub.As(user), "cz02"), "/api")()).To(Answer(403))
		Expect(bindingsOf(other, binding)()).To(BeEmpty())

		Expect(hub.Merge(ctx, cluster, `{"metadata": {"labels": {"team": null}}}`)).To(Succeed())
		Eventually(Get(inside, "/api")).Should(Answer(403))
		Eventually(bindingsOf(member, binding)).Should(BeEmpty())
	})

	It("reaches a cluster that joins later", func() {
		unjoin(other)
		binding := Create(hub, FleetBinding("cz02", user, Role("view")))
		ready(binding).Should(Failing("NotSynced", "cz02: there is no such Cluster"))
		join(other, os.Getenv("E2E_OTHER_ENDPOINT"))
		Eventually(Can(testfleet.Via(hub.As(user), "cz02"), "list", "pods", "")).Should(BeTrue())
		AwaitReady(hub, binding)
	})

	It("leaves only view when edit is changed to view", func() {
		binding := AwaitReady(hub, Create(hub, FleetBinding("cz01", user, Role("edit"))))
		Eventually(Can(inside, "create", "pods", "default")).Should(BeTrue())
		Edit(hub, binding, func(b *v1alpha1.FleetBinding) { b.Spec.Roles[0].ClusterRole = "view" })
		AwaitReady(hub, binding)
		Eventually(Can(inside, "create", "pods", "default")).Should(BeFalse())
		Eventually(Can(inside, "list", "pods", "default")).Should(BeTrue())
		Expect(bindingsOf(member, binding)()).To(And(ContainSubstring(":view"), Not(ContainSubstring(":edit"))))
	})

	It("binds the namespaces that exist, names a missing one, and binds it each time that it appears", func() {
		late := Unique("late")
		binding := Create(hub, FleetBinding("cz01", user, Role("edit", "default", late)))
		for range 2 {
			ready(binding).Should(Failing("NotSynced", "cz01", late))
			Expect(binding.Status.Failures).To(ConsistOf(HaveField("Reason", "NamespaceNotFound")))
			Eventually(Can(inside, "create", "pods", "default")).Should(BeTrue())
			namespace := Create(member, &corev1.Namespace{ObjectMeta: Named(late)})
			Eventually(Can(inside, "create", "pods", late)).Should(BeTrue())
			AwaitReady(hub, binding)
			Remove(member, namespace)
		}
		AwaitReady(hub, &v1alpha1.Cluster{ObjectMeta: Named("cz01")})
	})

	It("follows a namespace's label, but never into kube-system or the accounts' namespace", func() {
		namespace := Namespace(member, nil)
		role := v1alpha1.RoleGrant{ClusterRole: "edit", NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: "closed", Operator: metav1.LabelSelectorOpDoesNotExist},
		}}}
		AwaitReady(hub, Create(hub, FleetBinding("cz01", user, role)))
		Eventually(Can(inside, "create", "pods", namespace.Name)).Should(BeTrue())
		Expect(Can(inside, "create", "pods", "kube-system")()).To(BeFalse())
		Expect(Can(inside, "create", "pods", "cz01")()).To(BeFalse())

		Edit(member, namespace, func(n *corev1.Namespace) { n.Labels["closed"] = "yes" })
		Eventually(Can(inside, "create", "pods", namespace.Name)).Should(BeFalse())
		Edit(member, namespace, func(n *corev1.Namespace) { delete(n.Labels, "closed") })
		Eventually(Can(inside, "create", "pods", namespace.Name)).Should(BeTrue())
	})

	It("says which role is missing and where, until it exists", func() {
		rules := []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}}}
		binding := Create(hub, FleetBinding("cz01", user, v1alpha1.RoleGrant{Role: user, Namespaces: []string{"default"}}, Role(user)))
		ready(binding).Should(Failing("NotSynced", "cz01: Role default/"+user+" does not exist"))
		Create(member, &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: user}, Rules: rules})
		ready(binding).Should(Failing("NotSynced", "cz01: ClusterRole "+user+" does not exist"))
		Eventually(Can(inside, "list", "pods", "default")).Should(BeTrue())
		Create(member, &rbacv1.ClusterRole{ObjectMeta: Named(user)})
		AwaitReady(hub, binding)
	})

	It("keeps rules to their own scope, and removes them with the object", func() {
		rules := func(resource string) []v1alpha1.PolicyRule {
			return []v1alpha1.PolicyRule{{APIGroups: []string{""}, Resources: []string{resource}, Verbs: []string{"list"}}}
		}
		binding := AwaitReady(hub, Create(hub, FleetBinding("cz01", user,
			v1alpha1.RoleGrant{Rules: rules("nodes"), ClusterWide: true}, v1alpha1.RoleGrant{Rules: rules("secrets"), Namespaces: []string{"default"}})))
		Eventually(Can(inside, "list", "nodes", "")).Should(BeTrue())
		Eventually(Can(inside, "list", "secrets", "default")).Should(BeTrue())
		Expect(Can(inside, "list", "secrets", "kube-system")()).To(BeFalse())
		Remove(hub, binding)
		Eventually(bindingsOf(member, binding)).Should(BeEmpty())
		Expect(Get(inside, "/api")()).To(Answer(403))
	})

	It("gives a member's own account of the same name nothing, and a Member subject no way in", func() {
		binding := AwaitReady(hub, Create(hub, FleetBinding("cz01", user, Role("view"))))
		Eventually(WhoAmI(inside)).Should(Seen("fleetauth:user:"+user, "fleetauth:binding:"+binding.Name, "fleetauth:clusterrole:view"))
		Expect(Can(member.As(user), "list", "pods", "")()).To(BeFalse())

		Edit(hub, binding, func(b *v1alpha1.FleetBinding) { b.Spec.SubjectsFrom = v1alpha1.SubjectsFromMember })
		Eventually(Can(member.As(user), "list", "pods", "")).Should(BeTrue())
		Expect(Get(inside, "/api")()).To(Answer(403))
	})

	DescribeTable("leaves alone someone else's binding of the name that it wants", func(where func() *testfleet.Cluster, pattern string) {
		binding := FleetBinding("cz01", user, Role("view"))
		theirs := Create(where(), testfleet.Binding(fmt.Sprintf(pattern, binding.Name), "view", testfleet.User("someone")))
		ready(Create(hub, binding)).Should(Failing("NotSynced", theirs.Name, "belongs to someone else"))
		Expect(Get(inside, "/api/v1/pods")()).To(Answer(403))
		version := theirs.ResourceVersion
		Expect(where().Get(ctx, client.ObjectKeyFromObject(theirs), theirs)).To(Succeed())
		Expect(theirs.ResourceVersion).To(Equal(version))

		Expect(where().Delete(ctx, theirs)).To(Succeed())
		Eventually(Can(inside, "list", "pods", "")).Should(BeTrue())
	},
		Entry("in the member", func() *testfleet.Cluster { return member }, "fleetauth:binding:%s:clusterrole:view"),
		Entry("on the hub", func() *testfleet.Cluster { return hub }, "fleetauth:grant:%s"),
	)

	It("puts its hub grant back, and removes it and the member's bindings at expiry", func() {
		binding := FleetBinding("cz01", user, Role("view"))
		// An empty role of its name is what the aggregation controller can leave behind.
		role := Create(hub, &rbacv1.ClusterRole{ObjectMeta: Named("fleetauth:grant:" + binding.Name)})
		AwaitReady(hub, Create(hub, binding))
		Edit(hub, role, func(r *rbacv1.ClusterRole) {
			r.AggregationRule = &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{"no": "match"}}}}
		})
		Eventually(func() (*rbacv1.ClusterRole, error) {
			latest := &rbacv1.ClusterRole{}
			return latest, hub.Get(ctx, client.ObjectKeyFromObject(role), latest)
		}).Should(And(HaveField("AggregationRule", BeNil()), HaveField("Rules", HaveLen(1))))

		Edit(hub, binding, func(b *v1alpha1.FleetBinding) { b.Spec.ExpiresAt = &metav1.Time{Time: time.Now().Add(2 * time.Second)} })
		ready(binding).Should(Failing("Expired"))
		Eventually(Exists(hub, role)).Should(BeFalse())
		Eventually(bindingsOf(member, binding)).Should(BeEmpty())
	})
})
