package cli_test

import (
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("join", func() {
	It("opens the member with 90-day tokens that the operator will renew", func() {
		name := join(m1)
		expectOpen(name)
		cluster := clusterNamed(name)
		Expect(cluster.Status.TokenExpiry.Time).To(BeTemporally("~", time.Now().Add(90*24*time.Hour), time.Minute))
		Eventually(Condition(hub, cluster, v1alpha1.ConditionTokensRenewed)).Should(Passing())
		Expect(secretsOf(name)).To(HaveEach(And(HaveField("OwnerReferences", BeEmpty()), HaveField("Namespace", "fleetauth-members"))))
	})

	It("stores no token that can list Secrets or create pods", func() {
		for _, secret := range secretsOf(join(m1)) {
			holder := bearing(m1, secret)
			Expect(Get(holder, "/api")()).To(Answer(http.StatusOK))
			Expect(Get(holder, "/api/v1/secrets")()).To(Answer(http.StatusForbidden))
			Expect(Get(holder, "/api/v1/namespaces/fleetauth-members/secrets")()).To(Answer(http.StatusForbidden))
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "pod"}}
			Expect(Must(testfleet.NewClient(holder)).Create(ctx, pod)).To(MatchError(apierrors.IsForbidden, "forbidden"))
		}
	})

	It("follows its flags, and keeps them when it is run again without them", func() {
		_, endpoint := relayTo(m1)
		name := join(m1, "--endpoint="+endpoint, "--tls-server-name=localhost", "--cluster-namespace=123", "--labels=env=prod", "--token-lifetime=2h")
		for _, secret := range secretsOf(name) {
			Edit(hub, secret, func(s *corev1.Secret) { s.Annotations[v1alpha1.AnnotationRenewedAt] = time.Now().Format(time.RFC3339) })
		}
		before := secretsOf(name)

		again := decoded[v1alpha1.Cluster](plugin("join", name, adminOf(m1), "--labels=tier=gold", "-o=json"))
		Expect(again.Spec).To(And(HaveField("APIEndpoint", endpoint), HaveField("TLSServerName", "localhost"), HaveField("SecretRef.Namespace", "123")))
		Expect(again.Labels).To(Equal(map[string]string{"env": "prod", "tier": "gold"}))
		Expect(again.Status.TokenExpiry.Time).To(BeTemporally("~", time.Now().Add(2*time.Hour), time.Minute))
		for i, secret := range secretsOf(name) {
			Expect(secret.Data["token"]).NotTo(Equal(before[i].Data["token"]))
			Expect(secret.Annotations).NotTo(HaveKey(v1alpha1.AnnotationRenewedAt))
		}
		expectOpen(name)
	})

	It("keeps the stored CA while the hub uses another address than the kubeconfig", func() {
		name := join(m1)
		Expect(plugin("join", name, "--cluster-kubeconfig="+rationed(m1, unlimited()))).To(succeed("is Ready"))
		Expect(secretsOf(name)[0].Data).To(HaveKeyWithValue("caBundle", m1.Authority.PEM))
	})

	It("fixes a Cluster whose token the member rejects", func() {
		name := join(m1)
		Edit(hub, secretsOf(name)[0], func(s *corev1.Secret) { s.Data["token"] = []byte("stale") })
		Eventually(Condition(hub, clusterNamed(name), v1alpha1.ConditionReady)).Should(Failing(v1alpha1.ReasonTokenRejected))
		Expect(plugin("join", name, adminOf(m1))).To(succeed("is Ready"))
		expectOpen(name)
	})

	It("works again under an old name, for the same member or another", func() {
		name := Unique("old")
		for _, member := range []*testfleet.Server{m1, m1, m2} {
			Expect(plugin("join", name, adminOf(member))).To(succeed("is Ready"))
			expectOpen(name)
			Expect(plugin("unjoin", name, adminOf(member))).To(succeed())
		}
	})

	It("writes nothing with --dry-run", func() {
		expectNoWrite(func() {
			Expect(plugin("join", "dry", adminOf(m1), "--dry-run", "--cluster-namespace=dry")).
				To(succeed("ServiceAccount dry/fleetauth-manager", "Secret dry/dry-impersonator"))
			Expect(plugin("join", "dry", adminOf(m1), "--dry-run", "-o=yaml")).To(succeed("kind: Cluster", "apiEndpoint: "+m1.Config.Host))
		})
		for _, server := range []*testfleet.Server{hub, m1} {
			Expect(Exists(server, &corev1.Namespace{ObjectMeta: Named("dry")})()).To(BeFalse())
		}
	})
})
