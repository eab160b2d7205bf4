package controllers_test

import (
	"errors"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("Drift in a member", Ordered, func() {
	var o *onboarding
	// This is read once: the member's aggregation controller can write the role again after a repair.
	var original []grant.Stored
	role := func() *rbacv1.ClusterRole { return &rbacv1.ClusterRole{ObjectMeta: Named(v1alpha1.ImpersonatorName)} }
	binding := func() *rbacv1.ClusterRoleBinding {
		return &rbacv1.ClusterRoleBinding{ObjectMeta: Named(v1alpha1.ImpersonatorName)}
	}
	// content reads what decides access, and not the versions.
	content := func() ([]grant.Stored, error) {
		r, b := role(), binding()
		err := errors.Join(m1.Get(ctx, client.ObjectKeyFromObject(r), r), m1.Get(ctx, client.ObjectKeyFromObject(b), b))
		r.ResourceVersion, b.ResourceVersion = "", ""
		return []grant.Stored{grant.Read(r, v1alpha1.ByReconciler), grant.Read(b, v1alpha1.ByReconciler)}, err
	}
	editRole := func(change func(*rbacv1.ClusterRole)) func() { return func() { Edit(m1, role(), change) } }

	BeforeAll(func() {
		o = onboard(m1)
		Grant(hub, "m1", testfleet.User("alice"))
		Eventually(Get(impersonating(o, "alice"), "/api")).Should(Answer(200))
		original = Must(content())
	})

	DescribeTable("is put back with no change on the hub", func(tamper func()) {
		tamper()
		Eventually(content).Should(Equal(original))
		Eventually(Get(impersonating(o, "alice"), "/api")).Should(Answer(200))
		Eventually(Get(impersonating(o, "mallory"), "/api")).Should(Answer(403))
	},
		Entry("the role is widened", editRole(func(r *rbacv1.ClusterRole) { r.Rules[0].ResourceNames = nil })),
		Entry("the role gains an aggregationRule", editRole(func(r *rbacv1.ClusterRole) {
			r.AggregationRule = &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{"kubernetes.io/bootstrapping": "rbac-defaults"}}}}
		})),
		Entry("the role loses its label", editRole(func(r *rbacv1.ClusterRole) { r.Labels = nil })),
		Entry("the role loses every mark, and is widened", editRole(func(r *rbacv1.ClusterRole) {
			r.Labels, r.Annotations, r.Rules[0].ResourceNames = nil, nil, nil
		})),
		Entry("the role is aggregated into view", editRole(func(r *rbacv1.ClusterRole) { r.Labels["rbac.authorization.k8s.io/aggregate-to-view"] = "true" })),
		Entry("the role is deleted", func() { Expect(m1.Delete(ctx, role())).To(Succeed()) }),
		Entry("the binding is deleted", func() { Expect(m1.Delete(ctx, binding())).To(Succeed()) }),
		Entry("the binding gains a subject", func() {
			Edit(m1, binding(), func(b *rbacv1.ClusterRoleBinding) { b.Subjects = append(b.Subjects, testfleet.User("mallory")) })
		}),
		Entry("the binding is remade for cluster-admin while the operator is stopped", func() {
			restart(nil, func() {
				Remove(m1, binding())
				Expect(m1.Create(ctx, testfleet.Binding(v1alpha1.ImpersonatorName, "cluster-admin", testfleet.Account(o.Manager.Namespace, v1alpha1.ImpersonatorName)))).To(Succeed())
			})
		}),
	)

	It("is reported in an Event", func() {
		Eventually(Events(hub, o.Cluster)).Should(ContainElement(And(HavePrefix("DriftRepaired"), ContainSubstring("ClusterRole fleetauth-impersonator"))))
	})
})
