package controllers_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("Writes", func() {
	It("stop at rest, and a cold start with nothing changed makes none", func() {
		onboard(m1)
		Grant(hub, "m1", testfleet.User("alice"), testfleet.Group("system:masters"), testfleet.Account("default", "robot"))
		AwaitReady(hub, Create(hub, FleetBinding("m1", "bob", Role("view"), Role("edit", "default"))))
		Eventually(written(m1)).Should(HaveLen(8))
		Eventually(func(g Gomega) { g.Consistently(writes(hub)).Should(BeEmpty()) }).Should(Succeed())

		toMember, toHub := writes(m1), writes(hub)
		restart(nil, nil)
		Consistently(func() []string { return append(toMember(), toHub()...) }).WithTimeout(3 * time.Second).WithPolling(time.Second).Should(BeEmpty())

		By("showing that the new operator was at work")
		Grant(hub, "m1", testfleet.User("carol"))
		Eventually(toMember).Should(HaveExactElements("update /apis/rbac.authorization.k8s.io/v1/clusterroles/fleetauth-impersonator"))
	})

	It("reach only the member that a grant names", func() {
		onboard(m1)
		onboard(m2)
		toFirst := writes(m1)
		Grant(hub, "m2", testfleet.User("alice"))
		Eventually(Get(into(m2, "alice"), "/api")).Should(Answer(200))
		Expect(toFirst()).To(BeEmpty())
	})

	It("add no subject past the limit, but still remove one", func() {
		o := onboard(m1)
		alice := Grant(hub, "m1", testfleet.User("alice"))
		Grant(hub, "m1", testfleet.User("bob"))
		Eventually(Get(into(m1, "bob"), "/api")).Should(Answer(200))
		var crowd []rbacv1.Subject
		for i := range grant.MaxSubjects {
			crowd = append(crowd, testfleet.User(fmt.Sprint("u", i)))
		}
		Grant(hub, "m1", crowd...)
		ready(o.Cluster).Should(Failing("TooManySubjects", "10002 subjects", "limit is 10000"))
		Expect(Get(impersonating(o, "u1"), "/api")()).To(Answer(403))

		Remove(hub, alice)
		Eventually(Get(impersonating(o, "alice"), "/api")).Should(Answer(403))
		Expect(Get(into(m1, "bob"), "/api")()).To(Answer(200))
	})
})
