package controllers_test

import (
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

func hubAs(user string, groups ...string) client.Client {
	return ClientFor(hub, hub.Login(user, groups...))
}

func mergePatch(text string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(text)) }

var _ = Describe("A Lock", Ordered, func() {
	var user, team string
	BeforeAll(func() {
		onboard(m1)
		onboard(m2)
	})
	BeforeEach(func() {
		user, team = Unique("user"), Unique("team")
		binding := FleetBinding("m1", user, Role("view"))
		binding.Spec.ClusterNames, binding.Spec.Subjects = []string{"m1", "m2"}, []v1alpha1.Subject{{Kind: rbacv1.GroupKind, Name: team}}
		AwaitReady(hub, Create(hub, binding))
		Eventually(Get(into(m1, user, team), "/api")).Should(Answer(http.StatusOK))
	})

	It("shuts one person of a group out until it is removed, and says so in the audit line", func() {
		Grant(hub, "m1", testfleet.User(user))
		own, colleagues := Watch(into(m1, user, team)), Watch(into(m1, "colleague", team))
		lock := Create(hub, Lock(rbacv1.UserKind, user))
		Eventually(own).Should(BeClosed())
		for _, member := range []*testfleet.Server{m1, m2} {
			Expect(Get(into(member, user, team), "/api")()).To(Answer(http.StatusForbidden, lock.Name, "left the company"))
		}
		Consistently(colleagues).ShouldNot(BeClosed())
		Expect(string(running.Audit.Contents())).To(ContainSubstring(`"refusal":"locked","lock":"` + lock.Name + `"`))
		Remove(hub, lock)
		Eventually(Get(into(m1, user, team), "/api")).Should(Answer(http.StatusOK))
	})

	It("holds for a group, on its clusters only, and until it expires", func() {
		lock := Lock(rbacv1.GroupKind, "contractors")
		lock.Spec.ClusterNames, lock.Spec.ExpiresAt = []string{"m1"}, &metav1.Time{Time: time.Now().Add(4 * time.Second)}
		Create(hub, lock)
		Eventually(Get(into(m1, user, team, "contractors"), "/api")).Should(Answer(http.StatusForbidden, lock.Name))
		Expect(Get(into(m2, user, team, "contractors"), "/api")()).To(Answer(http.StatusOK))
		Expect(Get(into(m1, user, team), "/api")()).To(Answer(http.StatusOK))
		Eventually(Get(into(m1, user, team, "contractors"), "/api")).Should(Answer(http.StatusOK))
		Expect(time.Now()).To(BeTemporally(">=", lock.Spec.ExpiresAt.Time))
		Bind(hub, "cluster-admin", testfleet.User(user))
		Eventually(func() error { return hubAs(user, "contractors").Delete(ctx, lock) }).Should(Succeed())
	})

	It("holds for a ServiceAccount that acts as someone else on the gateway's own port", func() {
		Bind(hub, "cluster-admin", testfleet.Account("default", user))
		login := testfleet.Via(Must(hub.OwnPort(ctx, running.Gateway, Must(hub.Token(ctx, "default", user)))), "m1")
		login.Impersonate = rest.ImpersonationConfig{UserName: "colleague", Groups: []string{team}}
		stream := Watch(login)
		lock := Lock(rbacv1.ServiceAccountKind, user)
		lock.Spec.Subjects[0].Namespace = "default"
		Create(hub, lock)
		Eventually(stream).Should(BeClosed())
		Expect(Get(login, "/api")()).To(Answer(http.StatusForbidden, lock.Name))
	})

	It("cannot be changed or deleted by a hub admin whom it names", func() {
		Bind(hub, "cluster-admin", testfleet.Group(team))
		own, others := hubAs(user, team, "leavers"), hubAs("colleague", team)
		for _, lock := range []*v1alpha1.Lock{Create(hub, Lock(rbacv1.UserKind, user)), Create(hub, Lock(rbacv1.GroupKind, "leavers"))} {
			refused := MatchError(ContainSubstring("only someone else"))
			Eventually(func() error { return own.Delete(ctx, lock) }).Should(refused)
			Expect(own.Patch(ctx, lock, mergePatch(`{"spec": {"clusterNames": ["nowhere"]}}`))).To(refused)
			Expect(own.Patch(ctx, lock, mergePatch(`{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "x", "uid": "1"}]}}`))).To(refused)
			Expect(own.Status().Patch(ctx, lock, mergePatch(`{"status": {"expiredGeneration": 1}}`))).To(refused)
			Expect(own.DeleteAllOf(ctx, lock, client.MatchingFields{"metadata.name": lock.Name})).To(refused)
			Expect(others.Delete(ctx, lock)).To(Succeed())
		}
		Expect(hub.Create(ctx, Lock(rbacv1.GroupKind, "system:authenticated"))).To(MatchError(ContainSubstring("cannot be locked")))
		Expect(hub.Create(ctx, Lock(rbacv1.UserKind, "fleetauth:user:ada"))).To(MatchError(ContainSubstring("write the name on the hub")))
	})
})
