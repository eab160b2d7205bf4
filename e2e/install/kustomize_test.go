package install

import (
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("An install by kustomize in another namespace", Ordered, func() {
	const namespace = "platform"
	var (
		kustomization string
		operator      *testfleet.Operator
	)

	BeforeAll(func() {
		kustomization = overlay(namespace)
		Expect(kubectl("apply", "--server-side", "-k", kustomization)).NotTo(ContainSubstring("Warning"))
		operator = runOperator(namespace)
	})

	It("serves from there, with the authentication reader bound in kube-system", func() {
		Expect(kubectl("get", "rolebinding/fleetauth-auth-reader", "--namespace=kube-system", "--output=jsonpath={.subjects[*].namespace}")).To(Equal(namespace))
		joinAndGrant()
		Expect(kubectl("get", "lease,secret", "--namespace="+namespace, "--output=name")).To(And(ContainSubstring("lease."), ContainSubstring(v1alpha1.GatewayTLSSecret)))
		Expect(Exists(hub, &corev1.Namespace{ObjectMeta: Named(v1alpha1.DefaultNamespace)})()).To(BeFalse())
	})

	It("has pods that the restricted Pod Security level admits", func() { expectRestricted(namespace) })

	It("keeps the caBundle when it is applied again, on either side", func() {
		before := caBundle()
		Expect(before).To(ContainSubstring("BEGIN CERTIFICATE"))
		// A running operator would put back a bundle that was lost.
		operator.Signal(syscall.SIGSTOP)
		defer operator.Signal(syscall.SIGCONT)
		asShipped(namespace)
		for _, side := range []string{"--server-side=true", "--server-side=false", "--server-side=true"} {
			Must(kubectl("apply", side, "-k", kustomization))
			Expect(caBundle()).To(Equal(before))
		}
	})

	It("leaves nothing behind when it is removed in the documented order", func() {
		reach(namespace, operator)
		expectAccess()
		release()
		// The pods would go with their Deployment.
		operator.Kill()
		Must(kubectl("delete", "-k", kustomization, "--timeout=2m"))
		expectNothingLeft(namespace)
	})
})
