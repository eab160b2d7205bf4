package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

func bindingFor(subject rbacv1.Subject, roles ...v1alpha1.RoleGrant) *v1alpha1.FleetBinding {
	binding := FleetBinding("cz01", "", roles...)
	binding.Spec.Subjects[0] = v1alpha1.Subject{Kind: subject.Kind, Namespace: subject.Namespace, Name: subject.Name}
	return binding
}

var _ = Describe("What a FleetBinding gives", func() {
	DescribeTable("is its roles, and nothing that the member binds to its subject's name", func(subject rbacv1.Subject, user string, groups ...string) {
		Bind(member, "cluster-admin", subject)
		inside, binding := through(user, groups...), Create(hub, bindingFor(subject, Role("veiw", "default")))
		Eventually(Get(inside, "/api")).Should(Answer(200))
		Expect(Get(inside, "/api/v1/namespaces/default/pods")()).To(Answer(403, "pods is forbidden"))

		Edit(hub, binding, func(b *v1alpha1.FleetBinding) { b.Spec.Roles[0].ClusterRole = "view" })
		Eventually(Get(inside, "/api/v1/namespaces/default/pods")).Should(Answer(200))
		Expect(Get(inside, "/api/v1/pods")()).To(Answer(403, "pods is forbidden"))
		Expect(Get(inside, "/api/v1/namespaces/default/secrets")()).To(Answer(403, "secrets is forbidden"))
	},
		Entry("for a group", testfleet.Group("kubeadm:cluster-admins"), "gwen", "kubeadm:cluster-admins"),
		Entry("for a user", testfleet.User("local-admin"), "local-admin"),
		Entry("for a ServiceAccount", testfleet.Account("argocd", "argocd-application-controller"), "system:serviceaccount:argocd:argocd-application-controller"),
		Entry("for a namespace's ServiceAccounts", testfleet.Group("system:serviceaccounts:flux"), "system:serviceaccount:flux:bot"),
	)

	It("adds to what a ServiceAccount has by an RBAC grant", func() {
		account, inside := testfleet.Account("ci", "deployer"), through("system:serviceaccount:ci:deployer")
		Grant(hub, "cz01", account)
		Allow(member, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"list"}}, testfleet.Group("system:serviceaccounts:ci"))
		Eventually(Get(inside, "/api/v1/nodes")).Should(Answer(200))
		codes := Traffic(inside, "/api/v1/nodes")
		binding := Create(hub, bindingFor(account, Role("view")))
		Eventually(WhoAmI(inside)).Should(Seen("system:serviceaccount:ci:deployer",
			"system:serviceaccounts", "system:serviceaccounts:ci", "fleetauth:binding:"+binding.Name, "fleetauth:clusterrole:view"))
		Eventually(Get(inside, "/api/v1/pods")).Should(Answer(200))
		Consistently(codes).Should(Or(BeEmpty(), And(HaveLen(1), HaveKey(200))))
	})

	It("does not lend its verbs to an RBAC grant that only reads", func() {
		user := Unique("user")
		Bind(member, "cluster-admin", testfleet.User(user))
		Allow(hub, testfleet.ProxyRule("get", "cz01"), testfleet.User(user))
		AwaitReady(hub, Create(hub, FleetBinding("cz01", user, Role("view"))))
		Eventually(Get(through(user), "/api/v1/secrets")).Should(Answer(200))
		Expect(WhoAmI(through(user))()).To(HaveField("Username", "fleetauth:user:"+user))
	})

	It("makes no namespace for a ServiceAccount", func() {
		namespace := Unique("tekton")
		AwaitReady(hub, Create(hub, bindingFor(testfleet.Account(namespace, "bot"), Role("view"))))
		Eventually(Get(through("system:serviceaccount:"+namespace+":bot"), "/api/v1/pods")).Should(Answer(200))
		Expect(Exists(member, &corev1.Namespace{ObjectMeta: Named(namespace)})()).To(BeFalse())
	})

	It("shows the member each person of a group by name, from their first request", func() {
		group := Unique("group")
		AwaitReady(hub, Create(hub, bindingFor(testfleet.Group(group), Role("view"))))
		Eventually(Get(through("scout", group), "/api/v1/pods")).Should(Answer(200))
		for _, user := range []string{Unique("alice"), Unique("Bob Müller, jr/"), "system:admin"} {
			Expect(WhoAmI(through(user, group))()).To(HaveField("Username", "fleetauth:user:"+user))
		}
	})

	It("is the same for a list, a selector and both, and for a role whose name needs escaping", func() {
		user, mark := Unique("user"), map[string]string{"picked": Unique("yes")}
		listed, picked, both := Namespace(member, nil).Name, Namespace(member, mark).Name, Namespace(member, mark).Name
		odd := Create(member, &rbacv1.ClusterRole{
			ObjectMeta: Named(Unique("odd\tröle") + " "), Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}}},
		})
		role := Role(odd.Name, listed, both)
		role.NamespaceSelector = &metav1.LabelSelector{MatchLabels: mark}
		AwaitReady(hub, Create(hub, FleetBinding("cz01", user, role)))
		for _, namespace := range []string{listed, picked, both} {
			Eventually(Can(through(user), "list", "pods", namespace)).Should(BeTrue())
		}
		Expect(Can(through(user), "list", "pods", "default")()).To(BeFalse())
	})

	It("is nothing for a Member subject that names one of the gateway's users", func() {
		user := Unique("user")
		AwaitReady(hub, Create(hub, FleetBinding("cz01", user, Role("view"))))
		binding := bindingFor(testfleet.User("fleetauth:user:"+user), Role("cluster-admin"))
		binding.Spec.SubjectsFrom = v1alpha1.SubjectsFromMember
		Eventually(Condition(hub, Create(hub, binding), v1alpha1.ConditionReady)).Should(Failing("NotSynced", "is ignored"))
		Eventually(Get(through(user), "/api/v1/secrets")).Should(Answer(403, "secrets is forbidden"))
	})
})
