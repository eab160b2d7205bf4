package gateway_test

import (
	"errors"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/fleetauth/fleetauth/internal/gateway"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("An open stream", func() {
	var user, group string
	BeforeEach(func() {
		user, group = Unique("user"), Unique("group")
		Bind(m1, "cluster-admin", testfleet.User(user))
	})
	closes := func(stream <-chan struct{}) {
		GinkgoHelper()
		Eventually(stream).WithTimeout(time.Second).WithPolling(10 * time.Millisecond).Should(BeClosed())
	}

	It("closes within a second of its grant, while others stay", func() {
		binding, lines := Grant(hub, "m1", testfleet.User(user)), audited()
		watch, websocket, spdy := Watch(into(user)), startShell(into(user), "websocket"), startShell(into(user), "spdy")
		otherWatch, otherShell := Watch(root()), startShell(root(), "websocket")
		Expect(hub.Delete(ctx, binding)).To(Succeed())
		// The time that kubectl takes to exit is not the gateway's.
		deadline := time.Now().Add(time.Second)
		closes(watch)
		Eventually(websocket.ended).Should(BeClosed())
		Eventually(spdy.ended).Should(BeClosed())
		otherShell.echo("still here")
		Expect(otherWatch).NotTo(BeClosed())
		for _, verb := range []string{"get+create", "create"} {
			var line auditLine
			Eventually(lines).Should(ContainElement(And(HaveField("Caller", user), HaveField("Verb", verb), HaveField("Refusal", "revoked")), &line))
			Expect(line.Time.Add(time.Duration(line.Seconds * float64(time.Second)))).To(BeTemporally("<", deadline))
		}
	})

	It("stays when its identity would be wider, and closes when it would be narrower", func() {
		Grant(hub, "m1", testfleet.User(user))
		narrow := Watch(into(user, group))
		binding := Grant(hub, "m1", testfleet.Group(group))
		Eventually(WhoAmI(into(user, group))).Should(Seen(user, group))
		wide := Watch(into(user, group))
		Expect(hub.Delete(ctx, binding)).To(Succeed())
		closes(wide)
		Consistently(narrow).ShouldNot(BeClosed())
	})

	It("stays while another grant gives the same identity", func() {
		first := Grant(hub, "m1", testfleet.User(user))
		watch := Watch(into(user))
		Grant(hub, "m1", testfleet.User(user))
		Remove(hub, first)
		Consistently(watch).ShouldNot(BeClosed())
	})

	It("is freed though its caller has stopped reading", func() {
		account, login := robot()
		binding, before := adminIn(account), node.written.Load()
		Eventually(Can(login, "create", "pods", "default")).Should(BeTrue())
		cmd := kubectlOver("spdy", login, "exec", podName, "--", "cat", "/dev/zero")
		Must(cmd.StdoutPipe())
		Expect(cmd.Start()).To(Succeed())
		DeferCleanup(func() { Expect(errors.Join(cmd.Process.Kill(), cmd.Wait())).To(MatchError(ContainSubstring("killed"))) })
		Eventually(node.written.Load).Should(BeNumerically(">", before))
		Eventually(func(g Gomega) { g.Consistently(node.written.Load).Should(Equal(node.written.Load())) }).Should(Succeed())
		lines := audited()
		Expect(hub.Delete(ctx, binding)).To(Succeed())
		Eventually(lines).WithTimeout(10 * time.Second).Should(ContainElement(HaveField("Refusal", "revoked")))
	})

	It("closes within a second of its Cluster", func() {
		self := Onboard(hub.Cluster, hub.Cluster)
		AwaitReady(hub, Create(hub, FleetBinding("hub", user, Role("view"))))
		watch, other := Watch(testfleet.Via(hub.Login(user), "hub")), Watch(root())
		Expect(hub.Delete(ctx, self.Cluster)).To(Succeed())
		closes(watch)
		Expect(other).NotTo(BeClosed())
	})

	It("closes at --max-stream-age", func() {
		limits := gateway.DefaultLimits
		limits.StreamAge = 3 * time.Second
		restartWith(limits)
		opened := time.Now()
		watch, shell := Watch(root()), startShell(root(), "websocket")
		Eventually(watch).Should(BeClosed())
		Expect(time.Since(opened)).To(BeNumerically(">=", limits.StreamAge))
		Eventually(shell.ended).Should(BeClosed())
	})
})
