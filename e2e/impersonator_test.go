package e2e

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("The impersonator's token, used straight on the member", func() {
	as := func(user string, groups ...string) *rest.Config {
		var secret corev1.Secret
		Expect(hub.Get(ctx, client.ObjectKey{Namespace: "cz01", Name: "cz01-impersonator"}, &secret)).To(Succeed())
		config := member.WithToken(string(secret.Data["token"]))
		config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: groups}
		return config
	}

	It("can be what is granted, and nothing reserved or ungranted", func() {
		Grant(hub, "cz01", testfleet.User("alice"), testfleet.Group("dev"), testfleet.Account("team-a", "deployer"),
			testfleet.Group("system:masters"), testfleet.User("system:kube-controller-manager"), testfleet.Account("kube-system", "namespace-controller"),
			testfleet.Account("cz01", "fleetauth-manager"), testfleet.Group("system:serviceaccounts:kube-system"), testfleet.Group("fleetauth:binding:other"))
		Grant(hub, "cz02", testfleet.User("bob"))
		Eventually(Get(as("alice", "dev"), "/api")).Should(Answer(200))
		Eventually(Get(as("system:serviceaccount:team-a:deployer"), "/api")).Should(Answer(200))

		for _, user := range []string{
			"bob", "dev", "system:admin", "system:kube-controller-manager", "system:serviceaccount:prod:deployer", "system:serviceaccount:team-a:other",
			"system:serviceaccount:kube-system:namespace-controller", "system:serviceaccount:cz01:fleetauth-manager", "system:serviceaccount:fleetauth-system:fleetauth",
		} {
			Expect(Get(as(user), "/api")()).To(Answer(403, "impersonate"), user)
		}
		for _, group := range []string{"system:masters", "system:serviceaccounts:kube-system", "fleetauth:binding:other", "alice", "ops"} {
			Expect(Get(as("alice", group), "/api")()).To(Answer(403, "impersonate"), group)
		}
		Expect(Get(as(""), "/api/v1/namespaces")()).To(Answer(403))
	})

	It("can be nobody once the last grant is deleted, and the gateway refuses at once", func() {
		binding := Grant(hub, "cz01", testfleet.User("alice"), testfleet.Group("dev"), testfleet.Account("team-a", "deployer"))
		// This keeps the hub's own authorizer from answering for the gateway.
		Bind(hub, "cluster-admin", testfleet.User("alice"))
		Eventually(Get(through("alice"), "/api")).Should(Answer(200))
		Remove(hub, binding)
		Eventually(Get(through("alice"), "/api")).WithTimeout(time.Second).Should(Answer(403, "has no grant"))

		for _, namespace := range []string{"default", "team-a"} {
			Eventually(func() ([]authorizationv1.ResourceRule, error) {
				review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}
				err := Must(testfleet.NewClient(as(""))).Create(ctx, review)
				return slices.DeleteFunc(review.Status.ResourceRules, func(rule authorizationv1.ResourceRule) bool { return rule.Verbs[0] != "impersonate" }), err
			}).Should(ConsistOf(HaveField("Resources", ConsistOf("userextras/fleetauth.io/caller"))))
		}
		Expect(Get(as("alice"), "/api")()).To(Answer(403))
	})
})
