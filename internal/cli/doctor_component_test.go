package cli_test

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/doctor"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("doctor --component", func() {
	It("names the rights that are lacking, and prints a FleetBinding that gives them", func() {
		const authentication = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
		name := join(m1)
		component := m1.WithToken(Must(m1.Token(ctx, "kube-system", "ccm")))
		examine := func(flags ...string) result {
			return plugin(append([]string{"doctor", "--cluster=" + name, "--component=kube-system/ccm"}, flags...)...)
		}
		Expect(examine()).To(fail("--cluster-kubeconfig"))
		Expect(examine(adminOf(m2))).To(fail("is not the member"))
		Expect(examine(adminOf(m1))).To(sayNo("create tokenreviews", "create subjectaccessreviews", "get configmaps"))

		By("asking through the gateway, once the component has half of the rights")
		Bind(m1, "system:auth-delegator", testfleet.Account("kube-system", "ccm"))
		Expect(plugin("grant", bindingName(), "--user=admin", "--cluster="+name, "--preset=auth-delegator")).To(succeed())
		Eventually(examine).Should(sayNo("get configmaps"))
		diagnosis := decoded[doctor.ComponentDiagnosis](examine("-o=json"))
		Expect(diagnosis.Lacking).To(HaveEach(ContainSubstring("configmaps")))
		Expect(Get(component, authentication)()).To(Answer(http.StatusForbidden))

		nameOf := func(component string) string {
			return decoded[doctor.ComponentDiagnosis](examine("--component="+component, "-o=json")).FleetBinding.Name
		}
		Expect(nameOf("a-b/c")).NotTo(Equal(nameOf("a/b-c")))

		deleteLater(diagnosis.FleetBinding.Name)
		Must(hub.Kubectl(ctx, examine().Out, "apply", "-f", "-"))
		AwaitReady(hub, &v1alpha1.FleetBinding{ObjectMeta: Named(diagnosis.FleetBinding.Name)})
		Eventually(Get(component, authentication)).Should(Answer(http.StatusOK))
		Expect(examine()).To(succeed("has every right"))
	})
})
