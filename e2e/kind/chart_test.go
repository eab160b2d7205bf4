package kind

import (
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

func chartSpecs() {
	const namespace, inNamespace, api = "access", "--namespace=access", "apiservice/" + v1alpha1.APIServiceName
	config, timeout := filepath.Join(testfleet.Root(), "config"), "--timeout="+podTimeout.String()
	chart := filepath.Join(config, "chart")
	kubectl := func(args ...string) (string, error) { return hub.Kubectl(ctx, "", args...) }

	BeforeAll(func() {
		Must(kubectl("delete", "-k", filepath.Join(config, "default"), timeout))
		Must(kubectl("create", "namespace", namespace))
		Must(kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted"))
	})

	It("installs in a restricted namespace of another name, and serves", func() {
		Must(helm(hub.Kubeconfig, "install", "fleetauth", chart, inNamespace, "--wait", timeout))
		Must(kubectl("wait", "--for=condition=Available", api, timeout))
		join()
		expectNewGrantToWork()
	})

	It("upgrades under traffic with no wrong answer, and keeps the caBundle", func() {
		caBundle := func() (string, error) { return kubectl("get", api, "--output=jsonpath={.spec.caBundle}") }
		before := Must(caBundle())
		Expect(before).NotTo(BeEmpty())
		underTraffic(func() {
			replacePods(namespace, func() {
				Must(helm(hub.Kubeconfig, "upgrade", "fleetauth", chart, inNamespace, "--set=extraArgs={--max-stream-age=17m}", "--wait", timeout))
			})
		})
		Expect(caBundle()).To(Equal(before))
		expectNewGrantToWork()
	})

	It("uninstalls once the member is unjoined, and leaves nothing behind", func() {
		uninstall := func() (string, error) {
			return helm(hub.Kubeconfig, "uninstall", "fleetauth", inNamespace, "--wait", timeout)
		}
		Expect(uninstall()).Error().To(MatchError(ContainSubstring("fleetauth-uninstall-guard")))
		unjoin()
		Eventually(uninstall).Should(ContainSubstring("uninstalled"))
		Must(kubectl("delete", "crd", "clusters.fleetauth.io", "fleetbindings.fleetauth.io", "locks.fleetauth.io", "accesspolicies.fleetauth.io", "accessrequests.fleetauth.io", timeout))
		Must(kubectl("delete", "namespace", namespace, timeout))

		const rbac = "clusterroles,clusterrolebindings,roles,rolebindings"
		Expect(kubectl("get", "apiservices,crds,validatingadmissionpolicies,"+rbac, "--all-namespaces", "--output=name")).NotTo(ContainSubstring("fleetauth"))
		Expect(member.Kubectl(ctx, "", "get", "serviceaccounts,"+rbac, "--all-namespaces", "--output=name")).NotTo(ContainSubstring("fleetauth"))
	})
}
