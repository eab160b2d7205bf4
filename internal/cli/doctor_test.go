package cli_test

import (
	"net/http"
	"regexp"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/doctor"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

// failures returns the checks that doctor does not pass.
func failures() []doctor.Finding {
	return slices.DeleteFunc(decoded[doctor.Diagnosis](plugin("doctor", "-o=json")).Findings, func(f doctor.Finding) bool {
		return f.Result == doctor.ResultOK || f.Result == doctor.ResultWarning
	})
}

// applyFix waits until doctor fails a check, runs the kubectl command that it prints, and waits until all pass.
func applyFix(check, detail string) {
	GinkgoHelper()
	var finding doctor.Finding
	Eventually(failures).Should(ContainElement(And(HaveField("Check", check), HaveField("Detail", ContainSubstring(detail))), &finding))
	Must(hub.Kubectl(ctx, "", words(finding.Fix)[1:]...))
	Eventually(failures).Should(BeEmpty())
}

var _ = Describe("doctor", Ordered, func() {
	var name string
	BeforeAll(func() { name = join(m1) })

	It("passes a sound fleet, but not what it could not check", func() {
		Eventually(plugin).WithArguments("doctor").Should(succeed("APIService", "certificate", "system:auth-delegator", "Cluster "+name))
		Expect(plugin("doctor", as(hub.Login("nobody")))).To(sayNo("unknown", "as an admin"))
		Expect(plugin("doctor", "--cluster=absent")).To(sayNo("no such Cluster"))
		Expect(plugin("doctor", as(m1.Config))).To(And(sayNo("does not exist", "--context"), HaveField("Out", MatchRegexp("Locks +the CRD is not installed"))))
	})

	It("spots the group that kubectl create clusterrole writes, and its fix opens the member", func() {
		role := &rbacv1.ClusterRole{ObjectMeta: Named(Unique("created"))}
		Must(hub.Kubectl(ctx, "", "create", "clusterrole", role.Name, "--verb=get", "--resource=clusters/proxy", "--resource-name="+name))
		DeferCleanup(func() { Remove(hub, role) })
		Bind(hub, role.Name, testfleet.User("ned"))
		Expect(plugin("doctor")).To(sayNo("To fix ClusterRole " + role.Name))
		applyFix("ClusterRole "+role.Name, "the group fleetauth.io")
		Eventually(Get(testfleet.Via(hub.Login("ned"), name), "/api")).Should(Answer(http.StatusOK))
	})

	DescribeTable("spots other near misses, and its fix opens the member", func(group, resource, verb, detail string) {
		user := Unique("user")
		role := Create(hub, &rbacv1.ClusterRole{ObjectMeta: Named("it's $" + user), Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{group}, Resources: []string{resource}, Verbs: []string{verb}, ResourceNames: []string{name}},
		}})
		Bind(hub, role.Name, testfleet.User(user))
		applyFix("ClusterRole "+role.Name, detail)
		Eventually(Get(testfleet.Via(hub.Login(user), name), "/api")).Should(Answer(http.StatusOK))
	},
		Entry("Karmada's group", "cluster.karmada.io", "clusters/proxy", "*", "cluster.karmada.io"),
		Entry("all of Karmada's group", "cluster.karmada.io", "*", "*", "cluster.karmada.io"),
		Entry("no subresource", "proxy.fleetauth.io", "clusters", "get", "the resource clusters"),
		Entry("only list", "proxy.fleetauth.io", "clusters/proxy", "list", "needs get"),
	)

	It("prints a fix that reaches the hub from a member's context, and runs none of a role's text", func() {
		role := Create(hub, &rbacv1.ClusterRole{ObjectMeta: Named("kubectl\u200b'$(echo ran)\\"), Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{"cluster.karmada.io"}, Resources: []string{"clusters/proxy"}, Verbs: []string{"get"}, ResourceNames: []string{name}},
		}})
		printed := run("doctor", as(testfleet.Via(hub.Config, name))).Out
		command := words(regexp.MustCompile(`\n  (kubectl .* patch .*)`).FindStringSubmatch(printed)[1])
		Expect(command).To(ContainElement("clusterrole/" + role.Name))
		Must(m2.Kubectl(ctx, "", command[1:]...))
		Expect(failures()).To(BeEmpty())
	})

	It("spots a grant that is bound in a namespace", func() {
		binding := Create(hub, &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "narrow"}, RoleRef: Grant(hub, name).RoleRef})
		Expect(failures()).To(ConsistOf(HaveField("Check", "RoleBinding default/"+binding.Name)))
	})

	DescribeTable("fixes a missing delegated-auth binding", func(binding client.Object, role string) {
		Remove(hub, binding)
		applyFix("delegated auth", role)
	},
		Entry("on the hub", &rbacv1.ClusterRoleBinding{ObjectMeta: Named("fleetauth-auth-delegator")}, "system:auth-delegator"),
		Entry("in kube-system", &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "fleetauth-auth-reader"}}, "authentication-reader"),
	)

	It("reports an admission policy that only warns", func() {
		binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: Named("fleetauth-fleetbinding-grant")}
		Expect(hub.Merge(ctx, binding, `{"spec": {"validationActions": ["Warn"]}}`)).To(Succeed())
		DeferCleanup(func() { Expect(hub.Merge(ctx, binding, `{"spec": {"validationActions": ["Deny"]}}`)).To(Succeed()) })
		Expect(failures()).To(ConsistOf(HaveField("Detail", ContainSubstring("not enforced"))))
	})

	It("reports a Cluster that is not Ready, with the command that fixes it", func() {
		Edit(hub, secretsOf(name)[1], func(s *corev1.Secret) { s.Data["token"] = []byte("stale") })
		Eventually(plugin).WithArguments("doctor").Should(sayNo("TokenRejected", "kubectl fleetauth join --kubeconfig="+hub.Kubeconfig+" "+name))
		Expect(plugin("join", name, adminOf(m1))).To(succeed())
		Expect(plugin("doctor")).To(succeed())
	})

	It("tells pods that the hub cannot reach from pods that are not Ready", func() {
		running.Stop()
		DeferCleanup(func() { running = StartOperator(fleet, nil) })
		Eventually(failures).Should(ContainElement(And(HaveField("Check", "APIService"), HaveField("Fix", ContainSubstring("whether the operator runs")))))
		setReady := func(replicas string) {
			Must(hub.Kubectl(ctx, "", "patch", "deployment/fleetauth", "--namespace="+v1alpha1.DefaultNamespace, "--subresource=status", "--type=merge",
				`--patch={"status": {"replicas": 2, "readyReplicas": `+replicas+`}}`))
		}
		setReady("2")
		DeferCleanup(setReady, "0")
		Eventually(plugin).WithArguments("doctor").Should(sayNo("the pods are Ready, but the hub cannot reach them", "port 10250", "GKE", "hostNetwork", "NetworkPolicy"))
	})

	It("reports a gateway that is down, and a certificate that the hub cannot verify", func() {
		running.Stop()
		DeferCleanup(func() { running = StartOperator(fleet, nil) })
		Edit(hub, &apiregistrationv1.APIService{ObjectMeta: Named(v1alpha1.APIServiceName)}, func(api *apiregistrationv1.APIService) {
			api.Spec.CABundle = m1.Authority.PEM
		})
		Expect(failures()).To(ConsistOf(HaveField("Check", "APIService"), HaveField("Check", "certificate")))
	})
})
