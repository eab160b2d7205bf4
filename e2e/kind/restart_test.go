package kind

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

func restartSpecs() {
	It("fails no request while it is left alone", func() {
		Expect(underTraffic(expectNewGrantToWork).failed).To(BeEmpty())
	})

	It("gives no wrong answer through a rolling restart, and reconciles after it", needsNode, func() {
		underTraffic(func() {
			replacePods(v1alpha1.DefaultNamespace, func() {
				Must(hub.Kubectl(ctx, "", "rollout", "restart", "deployment/fleetauth", "--namespace="+v1alpha1.DefaultNamespace))
			})
		})
		expectNewGrantToWork()
	})
}

// expectNewGrantToWork shows that a leader is writing to the member.
func expectNewGrantToWork() {
	GinkgoHelper()
	user := Unique("newcomer")
	Grant(hub, member.Name, testfleet.User(user))
	Eventually(Get(through(user), "/api")).Should(Answer(http.StatusOK))
}

// replacePods makes a change, and waits until two new replicas serve and the old ones have exited.
func replacePods(namespace string, change func()) {
	GinkgoHelper()
	replicas := func() (names []string, _ error) {
		var pods corev1.PodList
		err := hub.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabels{"app.kubernetes.io/name": "fleetauth"})
		for _, pod := range pods.Items {
			names = append(names, pod.Name)
		}
		return names, err
	}
	old := Must(replicas())
	Expect(old).To(HaveLen(2))
	change()
	Must(hub.Kubectl(ctx, "", "rollout", "status", "deployment/fleetauth", "--namespace="+namespace, "--timeout="+podTimeout.String()))
	Eventually(replicas).WithTimeout(podTimeout).Should(And(HaveLen(2), Not(ContainElement(BeElementOf(old)))))
}
