package operator_test

import (
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/operator"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("With no leader and the member frozen", func() {
	It("a Lock, a revoked request and an expired one still end access on every replica", func() {
		leader, relay := start("--leader-elect"), relayTo(m1)
		declare(m1, func(cluster *v1alpha1.Cluster) { cluster.Spec.APIEndpoint = "https://" + relay.Address })
		policy := Offer(hub, "m1", func(spec *v1alpha1.AccessPolicySpec) {
			spec.Approvals, spec.Requesters = new(0), append(spec.Requesters, v1alpha1.Subject{Kind: rbacv1.GroupKind, Name: "system:serviceaccounts:default"})
		})
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.DefaultNamespace, Name: operator.LeaseName}}
		replicas := []*testfleet.Operator{run(Must(hub.OperatorConfig(ctx)), "--leader-elect"), run(Must(hub.OperatorConfig(ctx)), "--leader-elect")}
		serve(replicas...)
		type person struct {
			request *v1alpha1.AccessRequest
			logins  []*rest.Config
			token   string
			streams []<-chan struct{}
		}
		people := map[string]*person{}
		for _, name := range []string{"bystander", "locked", "revoked", "expired"} {
			p := &person{request: Request(policy, "system:serviceaccount:default:"+name, "m1"), token: Must(hub.Token(ctx, "default", name))}
			if people[name] = p; name == "expired" {
				p.request.Spec.Duration = "10s"
			}
			Expect(ClientFor(hub, hub.WithToken(p.token)).Create(ctx, p.request)).To(Succeed())
			DeferCleanup(func() { Remove(hub, p.request) })
			for _, replica := range replicas {
				login := testfleet.Via(Must(hub.OwnPort(ctx, replica.Gateway, p.token)), "m1")
				p.logins, p.streams = append(p.logins, login), append(p.streams, Watch(login))
			}
		}
		leader.Kill()
		Edit(hub, lease, func(lease *coordinationv1.Lease) {
			lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds, lease.Spec.RenewTime = new("nobody"), new(int32(3600)), &metav1.MicroTime{Time: time.Now()}
		})
		DeferCleanup(func() { Remove(hub, lease) })
		relay.Hang(true)
		DeferCleanup(relay.Hang, false)

		Create(hub, Lock(rbacv1.UserKind, people["locked"].request.Spec.Requester))
		Edit(ClientFor(hub, hub.WithToken(people["revoked"].token)), people["revoked"].request, func(r *v1alpha1.AccessRequest) { r.Spec.RevokedBy = r.Spec.Requester })
		for name, why := range map[string]string{"locked": "left the company", "revoked": "no grant", "expired": "no grant"} {
			for i := range replicas {
				Eventually(people[name].streams[i]).Should(BeClosed())
				Expect(Get(people[name].logins[i], "/api")()).To(Answer(http.StatusForbidden, why))
			}
			// Only a leader would have moved it on.
			AwaitPhase(hub, people[name].request, v1alpha1.PhaseActive)
		}
		Expect(people["bystander"].streams).To(HaveEach(Not(BeClosed())))
	})
})
