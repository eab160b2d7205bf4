package cli_test

import (
	"net/http"
	"regexp"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

func expectGone(name string, member *testfleet.Server) {
	GinkgoHelper()
	Expect(Exists(hub, &v1alpha1.Cluster{ObjectMeta: Named(name)})()).To(BeFalse())
	Expect(append(traces(hub), traces(member)...)).To(BeEmpty())
}

var _ = Describe("unjoin", func() {
	It("removes everything but namespaces, and succeeds a second time", func() {
		namespace := Unique("accounts")
		name := join(m1, "--cluster-namespace="+namespace)
		Grant(hub, name, testfleet.Account("team-a", "deployer"))
		Eventually(traces).WithArguments(m1).Should(ContainElement(HavePrefix("Role team-a/")))

		Expect(plugin("unjoin", name, adminOf(m1))).To(succeed("has left"))
		expectGone(name, m1)
		Expect(plugin("unjoin", name, adminOf(m1))).To(succeed("no Cluster"))
		for _, server := range []*testfleet.Server{hub, m1} {
			Expect(server.Clientset.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{})).To(HaveField("DeletionTimestamp", BeNil()))
		}
	})

	DescribeTable("clears the member itself where the operator does not", func(spoil func(name string), reason string) {
		name := join(m1)
		expectOpen(name)
		spoil(name)
		Eventually(Condition(hub, clusterNamed(name), v1alpha1.ConditionReady)).Should(Failing(reason))
		Expect(plugin("unjoin", name, adminOf(m1))).To(succeed())
		expectGone(name, m1)
	},
		Entry("the Cluster is suspended", func(name string) {
			Expect(hub.Merge(ctx, clusterNamed(name), `{"spec": {"suspend": true}}`)).To(Succeed())
		}, v1alpha1.ReasonSuspended),
		Entry("a Secret is lost", func(name string) { Remove(hub, secretsOf(name)[0]) }, v1alpha1.ReasonSecretNotFound),
	)

	It("deletes nothing when the kubeconfig is another member's, even with --force", func() {
		name := join(m1)
		join(m2)
		expectNoWrite(func() {
			Expect(plugin("unjoin", name, adminOf(m2))).To(fail("is not the member"))
			Expect(plugin("unjoin", name, adminOf(m2), "--force")).To(fail("is not the member"))
			Expect(plugin("unjoin", "mistyped", adminOf(m2))).To(And(fail("still in the fleet"), HaveField("Out", ContainSubstring("left as it is"))))
		})
	})

	It("fails with advice for a dead member, lets go with --force, and finishes when the member is back", func() {
		relay, endpoint := relayTo(m1)
		name := join(m1, "--endpoint="+endpoint)
		expectOpen(name)
		relay.Hang(true)
		expectNoWrite(func() {
			Expect(plugin("unjoin", name, adminAt(m1, endpoint), "--request-timeout=1s")).To(fail("Nothing was changed", "--force"))
		})
		relay.Close()
		Expect(plugin("unjoin", name, adminAt(m1, endpoint), "--force")).
			To(succeed("ServiceAccount fleetauth-members/fleetauth-manager", "fleetauth.io/managed-by=reconciler"))
		Expect(traces(hub)).To(BeEmpty())
		Expect(traces(m1)).To(ContainElement(HavePrefix("ClusterRole /fleetauth-impersonator")))

		Expect(plugin("unjoin", name, adminOf(m1))).To(succeed())
		expectGone(name, m1)
	})

	It("keeps the Secrets and the accounts while the operator is down, unless forced", func() {
		name := join(m1)
		running.Stop()
		DeferCleanup(func() { running = StartOperator(fleet, nil) })
		Expect(plugin("unjoin", name, adminOf(m1), "--timeout=500ms")).To(fail("timed out", "doctor", "--force"))
		Expect(Get(bearing(m1, secretsOf(name)[0]), "/api/v1/namespaces")()).To(Answer(http.StatusOK))
		Expect(plugin("join", name, adminOf(m1))).To(fail("being deleted"))
		Expect(plugin("unjoin", name, adminOf(m1), "--timeout=500ms", "--force")).To(succeed())
		Expect(plugin("unjoin", name, "--force")).To(succeed("has no Cluster "+name, "unjoin "+name+" --cluster-kubeconfig=FILE"))
		expectGone(name, m1)
	})

	It("leaves the Secrets and the accounts that join did not make", func() {
		o := onboard(m1)
		Expect(plugin("unjoin", o.Cluster.Name, adminOf(m1))).To(succeed("join did not make them"))
		expectGone(o.Cluster.Name, m1)
		for _, kept := range []client.Object{o.Manager, o.Impersonator} {
			Expect(Exists(hub, kept)()).To(BeTrue())
		}
		Expect(Exists(m1, &rbacv1.ClusterRoleBinding{ObjectMeta: Named(v1alpha1.ManagerName)})()).To(BeTrue())
	})

	It("prints a command that clears a member which was declared without join, when forced", func() {
		cluster := onboard(m1).Cluster
		Expect(hub.Merge(ctx, cluster, `{"spec": {"suspend": true}}`)).To(Succeed())
		command := regexp.MustCompile(`kubectl --kubeconfig=FILE delete .*`).FindString(plugin("unjoin", cluster.Name, "--force").Out)
		Expect(traces(m1)).NotTo(BeEmpty())
		Must(m1.Kubectl(ctx, "", words(command)[2:]...))
		expectGone(cluster.Name, m1)
	})

	It("keeps a declared Cluster until its member is clear", func() {
		cluster := onboard(m1).Cluster
		Expect(hub.Merge(ctx, cluster, `{"spec": {"suspend": true}}`)).To(Succeed())
		Expect(plugin("unjoin", cluster.Name, "--cluster-kubeconfig="+rationed(m1, new(atomic.Int64)))).To(fail("deleting"))
		Expect(plugin("unjoin", cluster.Name, adminOf(m1))).To(succeed("has left"))
		expectGone(cluster.Name, m1)
	})

	It("lists what it leaves in a declared member whose token the hub has lost", func() {
		o := onboard(m1)
		Expect(hub.Merge(ctx, o.Cluster, `{"spec": {"suspend": true}}`)).To(Succeed())
		Edit(hub, o.Manager, func(s *corev1.Secret) { s.Data["token"] = []byte("stale") })
		left := plugin("unjoin", o.Cluster.Name, adminOf(m1))
		Expect(left).To(succeed("ClusterRole fleetauth-impersonator"))
		Must(hub.Kubectl(ctx, "", words(regexp.MustCompile(`kubectl --kubeconfig.*`).FindString(left.Out))[1:]...))
		expectGone(o.Cluster.Name, m1)
	})

	It("refuses a caller whose rights would go with the Cluster, unless forced", func() {
		name, login := join(m1), m1.Login("borrower")
		Expect(plugin("grant", bindingName(), "--user=borrower", "--subjects-from=Member", "--cluster="+name, "--clusterrole=cluster-admin")).To(succeed())
		Eventually(Get(login, "/api/v1/secrets")).Should(Answer(http.StatusOK))
		borrower := "--cluster-kubeconfig=" + Kubeconfig(login)
		expectNoWrite(func() { Expect(plugin("unjoin", name, borrower)).To(fail("come from the FleetBindings", "--force")) })
		Expect(plugin("unjoin", name, borrower, "--force")).To(succeed("ServiceAccount fleetauth-members/fleetauth-manager"))
	})

	It("keeps a copy of a Secret, and one that another Cluster refers to", func() {
		name := join(m1)
		secrets, spec := secretsOf(name), clusterNamed(name).Spec
		backup := Create(hub, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: secrets[0].Labels}, Data: secrets[0].Data})
		DeferCleanup(func() { Remove(hub, secrets[1]) })
		spec.SecretRef.Name = "absent"
		Create(hub, &v1alpha1.Cluster{ObjectMeta: Named(Unique("sharing")), Spec: spec})
		Expect(plugin("unjoin", name, adminOf(m1))).To(succeed("has left"))
		Expect(Exists(hub, secrets[0])()).To(BeFalse())
		Expect(Exists(hub, secrets[1])()).To(BeTrue())
		Expect(Exists(hub, backup)()).To(BeTrue())
	})

	It("spares the install and its neighbours when the hub is its own member", func() {
		bystander := Create(hub, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.DefaultNamespace, Name: "bystander"}})
		install := func() string {
			return Must(hub.Kubectl(ctx, "", "get", "--kustomize="+testfleet.Root()+"/config/default", "-o=jsonpath={..metadata.uid}"))
		}
		before := install()
		name := join(hub, "--cluster-namespace="+v1alpha1.DefaultNamespace)
		binding := AwaitReady(hub, Create(hub, &v1alpha1.FleetBinding{ObjectMeta: Named(Unique("self")), Spec: v1alpha1.FleetBindingSpec{
			ClusterNames: []string{name}, Subjects: []v1alpha1.Subject{{Kind: "User", Name: "self"}},
			Roles: []v1alpha1.RoleGrant{{ClusterRole: "view", ClusterWide: true}},
		}}))
		Eventually(Get(testfleet.Via(hub.Login("self"), name), "/api/v1/configmaps")).Should(Answer(http.StatusOK, "bystander"))

		Expect(plugin("unjoin", name, adminOf(hub))).To(succeed())
		expectGone(name, hub)
		Expect(install()).To(Equal(before))
		for _, kept := range []client.Object{bystander, binding} {
			Expect(Exists(hub, kept)()).To(BeTrue())
		}
		expectOpen(join(m1))
	})
})

var _ = It("Deleting config/member from a hub that is its own member spares the other members' tokens", func() {
	secrets, member := secretsOf(join(m1)), testfleet.Root()+"/config/member"
	for _, deleted := range []string{member + "/accounts", member} {
		Must(hub.Kubectl(ctx, "", "apply", "--server-side", "-k", member))
		// The hub's policy learns of a new Cluster a moment later.
		Eventually(func() error {
			return hub.Delete(ctx, &corev1.Namespace{ObjectMeta: Named(v1alpha1.DefaultJoinNamespace)}, client.DryRunAll)
		}).ShouldNot(Succeed())
		if _, err := hub.Kubectl(ctx, "", "delete", "-k", deleted); deleted == member {
			Expect(err).To(MatchError(ContainSubstring("holds the tokens of the Cluster")))
		} else {
			Expect(err).NotTo(HaveOccurred())
		}
		Expect(Exists(hub, &rbacv1.ClusterRoleBinding{ObjectMeta: Named(v1alpha1.ManagerName)})()).To(BeFalse())
		Expect(hub.Clientset.CoreV1().Namespaces().Get(ctx, secrets[0].Namespace, metav1.GetOptions{})).To(HaveField("DeletionTimestamp", BeNil()))
	}
})

// prepare applies config/member to a member, and takes it out afterwards.
func prepare(member *testfleet.Server) *testfleet.Onboarding {
	GinkgoHelper()
	DeferCleanup(func() {
		Must(member.Kubectl(ctx, "", "delete", "clusterrole,clusterrolebinding", v1alpha1.ManagerName, "--ignore-not-found"))
	})
	return Must(member.Prepare(ctx, Unique("declared"), Unique("accounts")))
}

// onboard declares a member without the plugin.
func onboard(member *testfleet.Server) *testfleet.Onboarding {
	GinkgoHelper()
	o := prepare(member)
	AwaitReady(hub, Declare(hub.Cluster, o))
	return o
}
