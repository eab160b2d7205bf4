package controllers_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("The list of users in a member", func() {
	var o *onboarding
	role := func() *rbacv1.ClusterRole {
		return &rbacv1.ClusterRole{ObjectMeta: Named("fleetauth-impersonator:users")}
	}
	rules := func() ([]rbacv1.PolicyRule, error) {
		latest := role()
		err := m1.Get(ctx, client.ObjectKeyFromObject(latest), latest)
		return latest.Rules, err
	}
	seenAs := func(user string) (string, error) {
		info, err := WhoAmI(into(m1, user, "dev"))()
		return info.Username, err
	}
	BeforeEach(func() {
		o = onboard(m1)
		Grant(hub, "m1", testfleet.Group("dev"))
		Eventually(seenAs).WithArguments("alice").Should(Equal("fleetauth:user:alice"))
	})

	It("drops the oldest past its bound, and takes them back on use", func() {
		Edit(m1, role(), func(r *rbacv1.ClusterRole) {
			r.Rules[0].ResourceNames = append(r.Rules[0].ResourceNames, Numbered("fleetauth:user:earlier", grant.MaxUsers-1)...)
		})
		Expect(seenAs("bob")).To(Equal("fleetauth:user:bob"))
		Expect(Must(rules())[0].ResourceNames).To(And(HaveLen(grant.MaxUsers), Not(ContainElement("fleetauth:user:alice"))))
		Expect(seenAs("alice")).To(Equal("fleetauth:user:alice"))
		Expect(Must(rules())[0].ResourceNames).To(And(HaveLen(grant.MaxUsers), Not(ContainElement("fleetauth:user:earlier-0"))))
	})

	It("takes a user back whom the replica still believes to be there", func() {
		Edit(m1, role(), func(r *rbacv1.ClusterRole) { r.Rules = nil })
		Eventually(Get(impersonating(o, "fleetauth:user:alice"), "/api")).Should(Answer(403))
		Expect(seenAs("alice")).To(Equal("fleetauth:user:alice"))
	})

	DescribeTable("loses what has no prefix, and keeps the rest", func(tamper func(*rbacv1.ClusterRole)) {
		before := Must(rules())
		Edit(m1, role(), tamper)
		Eventually(rules).Should(Equal(before))
		Eventually(Get(impersonating(o, "admin"), "/api")).Should(Answer(403))
		Eventually(Events(hub, o.Cluster)).Should(ContainElement(And(HavePrefix("DriftRepaired"), ContainSubstring(role().Name))))
	},
		Entry("a name", func(r *rbacv1.ClusterRole) { r.Rules[0].ResourceNames = append(r.Rules[0].ResourceNames, "admin") }),
		Entry("a rule for everyone", func(r *rbacv1.ClusterRole) {
			r.Rules = append(r.Rules, rbacv1.PolicyRule{Verbs: []string{"impersonate"}, APIGroups: []string{""}, Resources: []string{"users"}})
		}),
		Entry("a wider rule", func(r *rbacv1.ClusterRole) { r.Rules[0].Resources = []string{"*"} }),
	)

	It("is written by a replica with no leader, once for each person", func() {
		standBy()
		since := writes(m1)
		for range 3 {
			Expect(seenAs("alice")).To(Equal("fleetauth:user:alice"))
			Expect(seenAs("bob")).To(Equal("fleetauth:user:bob"))
		}
		Eventually(since).Should(HaveLen(1))
		Consistently(since).Should(HaveLen(1))
	})

	DescribeTable("is done without, as the audit line shows, until the member takes writes again", func(stop func() (resume func())) {
		resume := stop()
		Expect(seenAs("bob")).To(Equal(grant.GroupMember))
		Eventually(running.Audit.Contents).Should(MatchRegexp(`"caller":"bob".*"sentUser":"fleetauth:group-member"`))
		Expect(seenAs("alice")).To(Equal("fleetauth:user:alice"))
		resume()
		Eventually(seenAs).WithArguments("bob").Should(Equal("fleetauth:user:bob"))
	},
		Entry("with a manager that may not write", func() func() { return lockOut(m1) }),
		Entry("with the Cluster suspended", func() func() {
			Edit(hub, o.Cluster, func(c *v1alpha1.Cluster) { c.Spec.Suspend = true })
			ready(o.Cluster).Should(Failing("Suspended"))
			return func() { Edit(hub, o.Cluster, func(c *v1alpha1.Cluster) { c.Spec.Suspend = false }) }
		}),
	)

	It("leaves out a name that is too long for it", func() {
		Expect(seenAs(strings.Repeat("n", grant.MaxUserLength))).To(Equal(grant.GroupMember))
	})
})
