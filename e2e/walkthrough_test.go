package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("The walk-through", func() {
	It("takes a hub ServiceAccount into the one member that it is granted", func() {
		name := Unique("robot")
		Create(hub, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}})
		secret := Create(hub, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Annotations: map[string]string{corev1.ServiceAccountNameKey: name}},
			Type:       corev1.SecretTypeServiceAccountToken,
		})
		Eventually(func() (int, error) {
			err := hub.Get(ctx, client.ObjectKeyFromObject(secret), secret)
			return len(secret.Data["token"]), err
		}).ShouldNot(BeZero())
		account := testfleet.Account("default", name)
		Allow(hub, testfleet.ProxyRule("*", "cz01", "not-joined"), account, testfleet.Group("system:serviceaccounts"), testfleet.Group("system:serviceaccounts:default"))
		login := hub.WithToken(string(secret.Data["token"]))

		var binding rbacv1.ClusterRoleBinding
		Expect(member.Get(ctx, client.ObjectKey{Name: "fleetauth-impersonator"}, &binding)).To(Succeed())
		Expect(binding.Subjects).To(ConsistOf(testfleet.Account("cz01", "fleetauth-impersonator")))

		inside := testfleet.Via(login, "cz01")
		Eventually(WhoAmI(inside)).Should(Seen("system:serviceaccount:default:"+name, "system:serviceaccounts", "system:serviceaccounts:default"))
		Expect(Get(inside, "/api")()).To(Answer(200))
		Expect(Get(inside, "/api/v1/nodes")()).To(Answer(403, "nodes is forbidden", name))
		Allow(member, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"list"}}, account)
		Eventually(Get(inside, "/api/v1/nodes")).Should(Answer(200))

		Expect(Get(testfleet.Via(login, "cz02"), "/api")()).To(Answer(403))
		Expect(Get(testfleet.Via(login, "not-joined"), "/api")()).To(Answer(404, "not-joined"))
		Eventually(func() ([]v1alpha1.IgnoredSubject, error) {
			var cluster v1alpha1.Cluster
			err := hub.Get(ctx, client.ObjectKey{Name: "cz01"}, &cluster)
			return cluster.Status.IgnoredSubjects, err
		}).Should(ConsistOf(And(HaveField("Name", "system:serviceaccounts"), HaveField("Reason", ContainSubstring("reserved")))))
	})
})
