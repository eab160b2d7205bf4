package controllers_test

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	gomegatypes "github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/operator"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

// expire signs a token of m1 again with its dates in the past, since the member keeps real time.
func expire(s *corev1.Secret) {
	claims := jwt.MapClaims{}
	token, _, err := jwt.NewParser().ParseUnverified(string(s.Data["token"]), claims)
	Expect(err).NotTo(HaveOccurred())
	issued := time.Now().Add(-2 * time.Hour).Unix()
	claims["iat"], claims["nbf"], claims["exp"] = issued, issued, issued+3600
	s.Data["token"] = []byte(Must(token.SignedString(m1.SigningKey)))
}

var _ = Describe("Token renewal", Ordered, func() {
	var clock *clocktesting.FakeClock

	BeforeEach(func() {
		clock = clocktesting.NewFakeClock(time.Now())
		restart(func(options *operator.Options) { options.Clock = clock }, nil)
	})
	AfterAll(func() { restart(nil, nil) })

	// joined marks the Secrets as join does.
	joined := func(member *testfleet.Server) *onboarding {
		o := prepare(member)
		o.Manager.Labels = map[string]string{v1alpha1.ManagedBy: v1alpha1.ByJoin}
		o.Impersonator.Labels = o.Manager.Labels
		return o
	}
	renewed := func(o *onboarding) func() (metav1.Condition, error) {
		return Condition(hub, o.Cluster, v1alpha1.ConditionTokensRenewed)
	}
	secretWrites := func() func() []string {
		all := writes(hub)
		return func() []string {
			return slices.DeleteFunc(all(), func(write string) bool { return !strings.Contains(write, "/secrets/") })
		}
	}
	nextAt := func(at time.Time) gomegatypes.GomegaMatcher {
		return And(Passing(), HaveField("Message", ContainSubstring(at.UTC().Format(time.RFC3339))))
	}

	It("writes each Secret once at a third of a capped lifetime, with no failed request or closed stream", func() {
		o := joined(m2)
		AwaitReady(hub, Declare(hub.Cluster, o))
		Expect(o.Cluster.Status.TokenExpiry.Time).To(BeTemporally("~", time.Now().Add(time.Hour), time.Minute))
		AwaitReady(hub, Create(hub, FleetBinding("m2", "alice", Role("view"))))
		stream, codes, written := Watch(into(m2, "alice")), Traffic(into(m2, "alice"), "/api"), secretWrites()

		clock.Step(19 * time.Minute)
		Consistently(written).Should(BeEmpty())
		for round, step := range []time.Duration{2 * time.Minute, 20 * time.Minute, 20 * time.Minute} {
			clock.Step(step)
			Eventually(renewed(o)).Should(nextAt(clock.Now().Add(20 * time.Minute)))
			Consistently(written).Should(HaveLen(2 * (round + 1)))
		}
		old := o.Manager.Data["token"]
		o.Manager.Data = nil
		Expect(hub.Get(ctx, client.ObjectKeyFromObject(o.Manager), o.Manager)).To(Succeed())
		Expect(bytes.Equal(o.Manager.Data["token"], old)).To(BeFalse())
		Expect(o.Manager.Data["caBundle"]).To(Equal(m2.Authority.PEM))
		Expect(codes()).To(And(HaveLen(1), HaveKey(200)))
		Expect(stream).NotTo(BeClosed())
	})

	It("asks for 90 days", func() {
		o := joined(m1)
		AwaitReady(hub, Declare(hub.Cluster, o))
		clock.Step(11 * 24 * time.Hour)
		Eventually(renewed(o)).Should(nextAt(clock.Now().Add(30 * 24 * time.Hour)))
		Expect(o.Cluster.Status.TokenExpiry.Time).To(BeTemporally("~", time.Now().Add(90*24*time.Hour), time.Minute))
	})

	It("shows a failure long before expiry, stays Ready, and recovers", func() {
		o := joined(m2)
		AwaitReady(hub, Declare(hub.Cluster, o))
		Remove(m2, &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: o.Manager.Namespace, Name: v1alpha1.ManagerName}})
		clock.Step(21 * time.Minute)
		Eventually(renewed(o)).Should(Failing("RenewalFailed", "serviceaccounts/token", "before the token expires"))
		ready(o.Cluster).Should(And(Passing(), HaveField("Message", ContainSubstring("not being renewed"))))
		Eventually(Events(hub, o.Cluster)).Should(ContainElement(HavePrefix("RenewalFailed")))

		Must(m2.Prepare(ctx, "m2", o.Manager.Namespace))
		clock.Step(time.Minute)
		Eventually(renewed(o)).Should(Passing())
	})

	It("says to join again after expiry, and that works", func() {
		// Join would not take over the accounts that other specs have left.
		Remove(m1, &rbacv1.ClusterRoleBinding{ObjectMeta: Named(v1alpha1.ManagerName)})
		o := testfleet.NewOnboarding("m1", v1alpha1.DefaultJoinNamespace, "", nil, "", "")
		join := []string{"fleetauth", "join", "m1", "--cluster-kubeconfig=" + m1.Kubeconfig}
		Must(hub.Kubectl(ctx, "", join...))
		DeferCleanup(func() { Must(hub.Kubectl(ctx, "", "fleetauth", "unjoin", "m1", "--cluster-kubeconfig="+m1.Kubeconfig)) })

		Edit(hub, o.Manager, expire)
		ready(o.Cluster).Should(Failing("TokenExpired", "kubectl fleetauth join"))
		Must(hub.Kubectl(ctx, "", join...))
		ready(o.Cluster).Should(Passing())
	})

	It("replaces an impersonator's token that has expired, while the manager's is good", func() {
		o := joined(m1)
		expire(o.Impersonator)
		o.Impersonator.Annotations = map[string]string{v1alpha1.AnnotationRenewedAt: time.Now().Format(time.RFC3339)}
		Grant(hub, "m1", testfleet.User("alice"))
		AwaitReady(hub, Declare(hub.Cluster, o))
		Eventually(Get(into(m1, "alice"), "/api")).Should(Answer(200))
	})

	DescribeTable("keeps the good token when the member answers with", func(answer, cause string) {
		o, written := joined(m1), secretWrites()
		o.Cluster.Spec.APIEndpoint = "https://" + Intercept(m1, answering("/token", answer))
		AwaitReady(hub, Declare(hub.Cluster, o))
		clock.Step(11 * 24 * time.Hour)
		Eventually(renewed(o)).Should(Failing("RenewalFailed", cause))
		Expect(written()).To(BeEmpty())
		ready(o.Cluster).Should(Passing())
	},
		Entry("a Status", `{"apiVersion": "v1", "kind": "Status", "status": "Success"}`, "a Status, not a TokenRequest"),
		Entry("no token", `{"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest"}`, "empty"),
		Entry("a token that it rejects", `{"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "status": {"token": "made-up"}}`, "does not accept"),
	)

	It("never writes a Secret that someone else supplied", func() {
		o, written := onboard(m2), secretWrites()
		clock.Step(50 * time.Minute)
		Grant(hub, "m2", testfleet.User("alice"))
		Eventually(Get(into(m2, "alice"), "/api")).Should(Answer(200))
		Consistently(written).Should(BeEmpty())
		Expect(renewed(o)()).To(BeZero())
	})
})
