package spec

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
)

// ClientFor returns a client of a server for another login.
func ClientFor(server *testfleet.Server, login *rest.Config) client.Client {
	return Must(client.New(login, client.Options{Scheme: server.Scheme()}))
}

// Lock returns a Lock, not yet created, on one subject everywhere.
func Lock(kind, name string) *v1alpha1.Lock {
	return &v1alpha1.Lock{ObjectMeta: Named(Unique("lock")), Spec: v1alpha1.LockSpec{Subjects: []v1alpha1.Subject{{Kind: kind, Name: name}}, Reason: "left the company"}}
}

// Offer creates a policy by which the group oncall may ask for view on a cluster, and the group sre
// approves. It waits until the hub takes a request.
func Offer(hub *testfleet.Server, cluster string, edit func(*v1alpha1.AccessPolicySpec)) *v1alpha1.AccessPolicy {
	GinkgoHelper()
	policy := &v1alpha1.AccessPolicy{ObjectMeta: Named(Unique("policy")), Spec: v1alpha1.AccessPolicySpec{
		ClusterNames: []string{cluster}, Roles: []v1alpha1.RoleGrant{Role("view")}, MaxDuration: "4h",
		Requesters: []v1alpha1.Subject{{Kind: rbacv1.GroupKind, Name: "oncall"}}, Approvers: []v1alpha1.Subject{{Kind: rbacv1.GroupKind, Name: "sre"}},
	}}
	if edit != nil {
		edit(&policy.Spec)
	}
	return AwaitOffer(hub, Create(hub, policy), cluster)
}

// AwaitOffer waits until the hub's admission has seen the latest version of a policy.
func AwaitOffer(hub *testfleet.Server, policy *v1alpha1.AccessPolicy, cluster string) *v1alpha1.AccessPolicy {
	GinkgoHelper()
	asker := ClientFor(hub, hub.Login("probe", "oncall"))
	Eventually(func() error {
		return asker.Create(context.Background(), Request(policy, "probe", cluster), client.DryRunAll)
	}).Should(Succeed())
	return policy
}

// Request returns a request, not yet created, for an hour.
func Request(policy *v1alpha1.AccessPolicy, user, cluster string) *v1alpha1.AccessRequest {
	return &v1alpha1.AccessRequest{ObjectMeta: Named(Unique("request")), Spec: v1alpha1.AccessRequestSpec{
		Policy: policy.Name, PolicyGeneration: policy.Generation, Cluster: cluster, Duration: "1h", Reason: "INC-4711", Requester: user,
	}}
}

// AwaitPhase waits until a request is in a phase, with the texts in its message. It refreshes the object.
func AwaitPhase(hub client.Client, request *v1alpha1.AccessRequest, phase v1alpha1.Phase, texts ...string) *v1alpha1.AccessRequest {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		g.Expect(hub.Get(context.Background(), client.ObjectKeyFromObject(request), request)).To(Succeed())
		g.Expect(request.Status.Phase).To(Equal(phase), request.Status.Message)
		for _, text := range texts {
			g.Expect(request.Status.Message).To(ContainSubstring(text))
		}
	}).Should(Succeed())
	return request
}
