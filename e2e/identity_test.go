package e2e

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("Who a caller is in a member", func() {
	var user string
	BeforeEach(func() { user = Unique("user") })

	It("is a granted ServiceAccount, though the member lacks its namespace", func() {
		namespace := Unique("team")
		login := testfleet.Via(hub.WithToken(Must(hub.Token(ctx, namespace, "deployer"))), "cz01")
		Grant(hub, "cz01", testfleet.Account(namespace, "deployer"))
		Eventually(WhoAmI(login)).Should(Seen("system:serviceaccount:"+namespace+":deployer", "system:serviceaccounts", "system:serviceaccounts:"+namespace))
		Expect(WhoAmI(login)()).To(And(HaveField("UID", BeEmpty()), HaveField("Extra", HaveLen(1))))
	})

	It("is a granted user, without their 200 other groups", func() {
		var groups []string
		for i := range 200 {
			groups = append(groups, fmt.Sprint("group-", i))
		}
		Grant(hub, "cz01", testfleet.User(user))
		Eventually(WhoAmI(through(user, groups...))).Should(Seen(user))
	})

	It("is their prefixed name, with their hub name in an extra, where only a group is granted", func() {
		const group = "Équipe de nuit"
		Grant(hub, "cz01", testfleet.Group(group))
		Eventually(WhoAmI(through(user, group, "other"))).Should(And(
			Seen("fleetauth:user:"+user, group),
			HaveField("Extra", Equal(map[string]authenticationv1.ExtraValue{"fleetauth.io/caller": {user}}))))
		Expect(Get(through(user, "other"), "/api")()).To(Answer(403))
	})

	It("comes through an aggregated ClusterRole", func() {
		mark := map[string]string{"aggregate": user}
		Bind(hub, Create(hub, &rbacv1.ClusterRole{
			ObjectMeta:      Named(Unique("aggregated")),
			AggregationRule: &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: mark}}},
		}).Name, testfleet.User(user))
		Create(hub, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: Unique("part"), Labels: mark}, Rules: []rbacv1.PolicyRule{testfleet.ProxyRule("get", "cz01")}})
		Eventually(Get(through(user), "/api")).Should(Answer(200))
	})

	DescribeTable("comes through a rule that spells out the group or the resource", func(group, resource string) {
		Allow(hub, rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: []string{"get"}}, testfleet.User(user))
		Eventually(Get(through(user), "/api")).Should(Answer(200))
	}, Entry(nil, "proxy.fleetauth.io", "*"), Entry(nil, "proxy.fleetauth.io", "*/proxy"), Entry(nil, "*", "clusters/proxy"))

	It("is nobody for a hub admin with no grant", func() {
		Bind(hub, "cluster-admin", testfleet.User(user))
		Eventually(Get(through(user), "/api")).Should(Answer(403, "has no grant", "clusters/proxy", "cz01"))
		Grant(hub, "cz01", testfleet.Group("system:masters"))
		Consistently(Get(through(user, "system:masters"), "/api")).Should(Answer(403, "has no grant"))
	})

	It("is nobody for a caller who already has the caller extra", func() {
		Grant(hub, "cz01", testfleet.User(user))
		Eventually(Get(through(user), "/api")).Should(Answer(200))
		chained := through(user)
		chained.Impersonate.Extra = map[string][]string{"fleetauth.io/caller": {"someone-else"}}
		Expect(Get(chained, "/api")()).To(Answer(403, "already has the extra"))
	})

	It("is listed in accessibleclusters, for that caller alone", func() {
		Allow(hub, testfleet.ProxyRule("get", "cz01"), testfleet.User(user))
		list := func(user string) (string, error) {
			return hub.Kubectl(ctx, "", "get", "accessibleclusters", "--as="+user)
		}
		Eventually(list).WithArguments(user).Should(And(MatchRegexp(`cz01\s+true\s+as the member.s RBAC says\n`), Not(ContainSubstring("cz02"))))
		Expect(list("stranger")).To(ContainSubstring("No resources found"))
	})
})
