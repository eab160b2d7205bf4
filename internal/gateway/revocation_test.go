package gateway_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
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

	It("closes within a second when its FleetBinding goes from cluster-admin to view, a shell too", func() {
		binding := AwaitReady(hub, Create(hub, FleetBinding("m1", user, Role("cluster-admin"))))
		watch, shell, lines := Watch(into(user)), startShell(into(user), "websocket"), audited()
		Edit(hub, binding, func(b *v1alpha1.FleetBinding) { b.Spec.Roles[0].ClusterRole = "view" })
		deadline := time.Now().Add(time.Second)
		closes(watch)
		Eventually(shell.ended).Should(BeClosed())
		var line auditLine
		Eventually(lines).Should(ContainElement(And(HaveField("Verb", "get+create"), HaveField("Refusal", "revoked")), &line))
		Expect(line.Time.Add(time.Duration(line.Seconds * float64(time.Second)))).To(BeTemporally("<", deadline))
		Expect(Get(into(user), "/api/v1/secrets")()).To(Answer(403))
	})

	It("stays when its FleetBinding gains a subject, a role and more namespaces than a request carries", func() {
		binding := AwaitReady(hub, Create(hub, FleetBinding("m1", user, Role("admin", "default", "kube-public"))))
		watch, shell := Watch(into(user)), startShell(into(user), "websocket")
		codes := Traffic(into(user), "/api/v1/namespaces/default/secrets")
		Edit(hub, binding, func(b *v1alpha1.FleetBinding) {
			b.Spec.Subjects = append(b.Spec.Subjects, v1alpha1.Subject{Kind: "Group", Name: group})
			b.Spec.Roles[0].Namespaces = append(Numbered("absent", 100), "kube-public", "default")
			b.Spec.Roles = append(b.Spec.Roles, Role("view"))
		})
		Eventually(Can(into(user), "list", "pods", "")).Should(BeTrue())
		Consistently(watch).ShouldNot(BeClosed())
		shell.echo("still here")
		Expect(codes()).To(And(HaveLen(1), HaveKey(200)))
	})

	It("ends an upload that a lost role had allowed, before its body is whole", func() {
		arrived := make(chan struct{})
		inFront("", func(w http.ResponseWriter, r *http.Request, member http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/configmaps") {
				close(arrived)
			}
			member.ServeHTTP(w, r)
		})
		AwaitReady(hub, Create(hub, FleetBinding("m1", user, Role("view"))))
		editor, lines := AwaitReady(hub, Create(hub, FleetBinding("m1", user, Role("edit")))), audited()
		Eventually(Can(into(user), "create", "configmaps", "default")).Should(BeTrue())
		body, feed := io.Pipe()
		defer feed.Close()
		login := into(user)
		request := Must(http.NewRequestWithContext(ctx, http.MethodPost, login.Host+"/api/v1/namespaces/default/configmaps", body))
		request.Header.Set("Content-Type", "application/json")
		go func() {
			if response, err := Must(rest.HTTPClientFor(login)).Do(request); err == nil {
				response.Body.Close()
			}
		}()
		Must(feed.Write(bytes.Repeat([]byte(" "), 5<<19)))
		Eventually(arrived).Should(BeClosed())
		Remove(hub, editor)
		Eventually(lines).WithTimeout(5 * time.Second).Should(ContainElement(And(HaveField("Path", HaveSuffix("/configmaps")), HaveField("Refusal", "revoked"))))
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
