package operator_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("Losing an operator", func() {
	It("converges after a kill in mid-reconcile, with grants revoked while it was down", func() {
		first := start()
		o := declare(m1, nil)
		steadyTraffic()
		revoked := Grant(hub, "m1", testfleet.User("leaver"))
		Eventually(Get(into(m1, "leaver"), "/api")).Should(Answer(200))
		wide := FleetBinding("m1", "builder")
		const roles = 60
		for i := range roles {
			wide.Spec.Roles = append(wide.Spec.Roles, v1alpha1.RoleGrant{
				Namespaces: []string{"default", "kube-public", "kube-node-lease"},
				Rules:      []v1alpha1.PolicyRule{{APIGroups: []string{""}, Resources: []string{fmt.Sprint("things", i)}, Verbs: []string{"get"}}},
			})
		}
		ofWide := client.MatchingLabels{v1alpha1.LabelFleetBinding: wide.Name}
		bound := func() (int, error) {
			var bindings rbacv1.RoleBindingList
			err := m1.List(ctx, &bindings, ofWide)
			return len(bindings.Items), err
		}
		firstWrite := Must(m1.Watch(ctx, &rbacv1.RoleBindingList{}, ofWide))
		defer firstWrite.Stop()
		Create(hub, wide)
		Eventually(firstWrite.ResultChan()).WithPolling(time.Millisecond).Should(Receive())
		first.Kill()
		Expect(bound()).To(BeNumerically("<", 3*roles), "the reconcile had ended")

		Remove(hub, revoked)
		Bind(hub, "cluster-admin", testfleet.User("leaver"))
		leaver := Traffic(into(m1, "leaver"), "/api")
		start()
		Eventually(bound).Should(Equal(3 * roles))
		AwaitReady(hub, wide)
		Eventually(Get(impersonating(m1, o, "leaver"), "/api")).Should(Answer(403))
		Eventually(leaver).Should(And(HaveKey(403), Not(HaveKey(200))))
		Remove(hub, wide)
		Eventually(bound).Should(BeZero())
	})

	It("leaves the other replica serving, which then takes over", func() {
		leader := start("--leader-elect")
		declare(m1, nil)
		follower := run(Must(hub.OperatorConfig(ctx)), "--leader-elect")
		serve(follower, leader)
		service.Cut()
		allowed := steadyTraffic()
		leader.Kill()

		Grant(hub, "m1", testfleet.User("newcomer"))
		Eventually(Get(into(m1, "newcomer"), "/api")).WithTimeout(time.Minute).Should(Answer(200))
		Expect(allowed()).To(allServed())
	})

	It("drains requests on a graceful stop, ends streams, and hands over the lease", func() {
		network := relayTo(m1)
		leader := start("--leader-elect")
		declare(m1, func(c *v1alpha1.Cluster) { c.Spec.APIEndpoint = "https://" + network.Address })
		follower := run(Must(hub.OperatorConfig(ctx)), "--leader-elect")
		serve(leader, follower)
		allowed := steadyTraffic()
		AwaitReady(hub, Create(hub, FleetBinding("m1", "watcher", Role("view"))))
		stream := Watch(into(m1, "watcher"))

		By("holding the steady caller's request at the member")
		network.Hang(true)
		Eventually(func(g Gomega) { g.Consistently(allowed).WithTimeout(300 * time.Millisecond).Should(Equal(allowed())) }).Should(Succeed())
		leader.Signal(syscall.SIGTERM)
		Eventually(stream).Should(BeClosed())
		Expect(leader.Done()).NotTo(BeClosed())
		network.Hang(false)
		Expect(leader.ExitCode()).To(BeZero())

		Grant(hub, "m1", testfleet.User("newcomer"))
		Eventually(Get(into(m1, "newcomer"), "/api")).Should(Answer(200))
		Expect(allowed()).To(allServed())
	})

	It("prunes nothing, and admits nobody, while a cold start cannot list the grants", func() {
		first := start()
		o := declare(m1, nil)
		steadyTraffic()
		first.Kill()

		var released atomic.Bool
		var held atomic.Int32
		login := Must(hub.OperatorConfig(ctx))
		login.Host = "https://" + inFront(hub, func(r *http.Request) bool {
			return strings.HasSuffix(r.URL.Path, "/clusterrolebindings") && !released.Load() && held.Add(1) > 0
		})

		cold := run(login)
		Eventually(held.Load).Should(BeNumerically(">", 4))
		Consistently(Get(impersonating(m1, o, "allowed"), "/api")).Should(Answer(200))
		Expect(cold.Ready(ctx)).NotTo(Succeed())
		service.Retarget(testfleet.Loopback(cold.Gateway))
		Consistently(Get(into(m1, "allowed"), "/api")).Should(Answer(503))
		released.Store(true)
		serve(cold)
	})
})
