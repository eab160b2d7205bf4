package cli_test

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("with a second hub", Ordered, func() {
	var onSecond string
	BeforeAll(func() {
		second := &testfleet.Fleet{Hub: m2, GatewayPort: testfleet.FreePort()}
		Expect(m2.Install(ctx, second.GatewayPort)).To(Succeed())
		DeferCleanup(StartOperator(second, nil).Stop)
		DeferCleanup(func() { Remove(m2, &apiregistrationv1.APIService{ObjectMeta: Named(v1alpha1.APIServiceName)}) })
		onSecond = "--kubeconfig=" + m2.Kubeconfig
	})

	It("a member stays with its hub, until --take-over revokes that hub's tokens", func() {
		name := join(m1)
		old := secretsOf(name)
		unjoinLater(name, m1, onSecond)
		expectNoWrite(func() {
			Expect(plugin("join", name, adminOf(m1), onSecond)).To(fail("held by another hub", "--take-over"))
			Expect(plugin("unjoin", name, adminOf(m1), onSecond, "--force")).To(succeed("held by another hub"))
		})

		Expect(plugin("join", name, adminOf(m1), onSecond, "--take-over", "--cluster-namespace=moved")).To(succeed("is Ready"))
		for _, secret := range old {
			Expect(Get(bearing(m1, secret), "/api")()).To(Answer(http.StatusUnauthorized))
		}
		Expect(traces(m1)).NotTo(ContainElement(ContainSubstring(v1alpha1.DefaultJoinNamespace)))

		By("letting the first hub forget the member without touching it")
		before := traces(m1)
		Expect(plugin("join", name, adminOf(m1))).To(fail("held by another hub"))
		Expect(plugin("rotate", name, adminOf(m1))).To(fail("held by another hub"))
		Expect(plugin("unjoin", name, adminOf(m1))).To(succeed("has left", "held by another hub"))
		Expect(traces(hub)).To(BeEmpty())
		Expect(traces(m1)).To(Equal(before))
		Grant(m2, name, testfleet.User("mover"))
		Eventually(WhoAmI(testfleet.Via(m2.Login("mover"), name))).Should(Seen("mover"))
	})

	It("a member that was declared without join is held all the same", func() {
		onboard(m1)
		expectNoWrite(func() {
			Expect(plugin("join", "x", adminOf(m1), onSecond)).To(fail("held by another hub", "--take-over"))
		})
	})

	It("a hub that is restored from backup holds its members, under a new identity", func() {
		name := join(m1, "--cluster-namespace=restored")
		backup := func(m metav1.ObjectMeta) metav1.ObjectMeta {
			return metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, Labels: m.Labels, Annotations: m.Annotations}
		}
		cluster, secrets := clusterNamed(name), secretsOf(name)
		Expect(hub.Merge(ctx, cluster.DeepCopy(), `{"spec": {"suspend": true}}`)).To(Succeed())
		Expect(plugin("unjoin", name, "--force")).To(succeed())
		Expect(m2.Declare(ctx, &testfleet.Onboarding{
			Cluster:      &v1alpha1.Cluster{ObjectMeta: backup(cluster.ObjectMeta), Spec: cluster.Spec},
			Manager:      &corev1.Secret{ObjectMeta: backup(secrets[0].ObjectMeta), Data: secrets[0].Data},
			Impersonator: &corev1.Secret{ObjectMeta: backup(secrets[1].ObjectMeta), Data: secrets[1].Data},
		})).To(Succeed())

		Expect(plugin("join", name, adminOf(m1), onSecond)).To(succeed("is Ready"))
		Expect(plugin("join", name, adminOf(m1))).To(fail("held by another hub"))
		Expect(plugin("unjoin", name, adminOf(m1), onSecond)).To(succeed("has left"))
		Expect(append(traces(m1), traces(m2)...)).To(BeEmpty())
	})
})
