package controllers_test

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

// right is leave to list a resource in a namespace.
type right struct{ resource, namespace string }

// rightsModel works out callers' rights from the hub's objects, without internal/grant.
type rightsModel struct {
	// namespaces are the member's, with the value of their label "side".
	namespaces map[string]string
}

// The member binds each of these names to one resource of its own.
var (
	ann, dev, bot = testfleet.User("ann"), testfleet.Group("dev"), testfleet.Account("team-a", "bot")
	ownBindings   = map[rbacv1.Subject]string{ann: "limitranges", dev: "resourcequotas", bot: "podtemplates"}
	roleResources = map[string][]string{"lists-pods": {"pods"}, "lists-both": {"pods", "secrets"}}
	probed        = []string{"pods", "secrets", "services", "limitranges", "resourcequotas", "podtemplates"}
)

func (m rightsModel) drawRole(t *rapid.T) v1alpha1.RoleGrant {
	role := listing("services")
	if name := rapid.SampledFrom([]string{"lists-pods", "lists-both", ""}).Draw(t, "role"); name != "" {
		role = Role(name)
	}
	switch scope := rapid.SampledFrom([]string{"list", "long list", "selector", "cluster"}).Draw(t, "scope"); scope {
	case "selector":
		role.ClusterWide, role.NamespaceSelector = false, &metav1.LabelSelector{MatchLabels: map[string]string{"side": rapid.SampledFrom([]string{"left", "right"}).Draw(t, "side")}}
	case "list", "long list":
		role.ClusterWide, role.Namespaces = false, rapid.SliceOfN(rapid.SampledFrom(sets.List(sets.KeySet(m.namespaces))), 1, 2).Draw(t, "namespaces")
		if scope == "long list" {
			role.Namespaces = append(role.Namespaces, Numbered("absent", 70)...)
		}
	}
	return role
}

func (m rightsModel) change(t *rapid.T) {
	name, subjects := rapid.SampledFrom(fleetNames).Draw(t, "name"), rapid.SliceOfN(rapid.SampledFrom([]rbacv1.Subject{ann, dev, bot}), 1, 2).Draw(t, "subjects")
	if rapid.IntRange(0, 3).Draw(t, "kind") == 3 {
		putOrDelete(t, testfleet.Binding(name, "enters-m1", subjects...))
		return
	}
	binding := FleetBinding("m1", "", rapid.SliceOfN(rapid.Custom(m.drawRole), 1, 2).Draw(t, "roles")...)
	binding.Name, binding.Spec.Subjects = name, nil
	for _, subject := range subjects {
		binding.Spec.Subjects = append(binding.Spec.Subjects, v1alpha1.Subject{Kind: subject.Kind, Namespace: subject.Namespace, Name: subject.Name})
	}
	putOrDelete(t, binding)
}

func (m rightsModel) given(caller []rbacv1.Subject) sets.Set[right] {
	var fleetBindings v1alpha1.FleetBindingList
	var grants rbacv1.ClusterRoleBindingList
	Expect(hub.List(ctx, &fleetBindings, client.MatchingLabels(generated))).To(Succeed())
	Expect(hub.List(ctx, &grants, client.MatchingLabels(generated))).To(Succeed())
	rights := sets.New[right]()
	for namespace, side := range m.namespaces {
		for _, binding := range grants.Items {
			for _, subject := range binding.Subjects {
				if subject.APIGroup = ""; slices.Contains(caller, subject) {
					rights.Insert(right{ownBindings[subject], namespace})
				}
			}
		}
		for _, binding := range fleetBindings.Items {
			named := slices.ContainsFunc(binding.Spec.Subjects, func(s v1alpha1.Subject) bool {
				return slices.Contains(caller, rbacv1.Subject{Kind: s.Kind, Namespace: s.Namespace, Name: s.Name})
			})
			for _, role := range binding.Spec.Roles {
				inScope := role.ClusterWide || slices.Contains(role.Namespaces, namespace) || role.NamespaceSelector != nil && role.NamespaceSelector.MatchLabels["side"] == side
				resources := roleResources[role.ClusterRole]
				if role.Rules != nil {
					resources = role.Rules[0].Resources
				}
				for _, resource := range resources {
					if named && inScope {
						rights.Insert(right{resource, namespace})
					}
				}
			}
		}
	}
	return rights
}

// held makes the requests themselves.
func (m rightsModel) held(caller []rbacv1.Subject) sets.Set[right] {
	identity, rights := callerOf(caller...), sets.New[right]()
	login := testfleet.Via(hub.As(identity.User, identity.Groups...), "m1")
	for namespace := range m.namespaces {
		for _, resource := range probed {
			response := Must(Get(login, fmt.Sprintf("/api/v1/namespaces/%s/%s", namespace, resource))())
			if Expect(response.Code).To(BeElementOf(200, 403), response.Body); response.Code == 200 {
				rights.Insert(right{resource, namespace})
			}
		}
	}
	return rights
}

// awaitIndex returns once the gateway has seen all earlier changes on the hub, whether or not the member has.
func awaitIndex() {
	fleetBinding, binding := FleetBinding("m1", "sentinel", listing("nothing")), testfleet.Binding(Unique("sentinel"), "enters-m1", testfleet.User("sentinel"))
	Expect(hub.Create(ctx, fleetBinding)).To(Succeed())
	Expect(hub.Create(ctx, binding)).To(Succeed())
	Eventually(Get(hub.As("sentinel"), proxyv1.AccessibleClustersPath)).WithPolling(0).Should(Answer(200, fleetBinding.Name, binding.Name))
	Expect(hub.Delete(ctx, fleetBinding)).To(Succeed())
	Expect(hub.Delete(ctx, binding)).To(Succeed())
}

var _ = Describe("During random changes", func() {
	It("a member allows a caller no more than the present grants give, and at rest exactly that", func() {
		onboard(m1)
		model := rightsModel{namespaces: map[string]string{}}
		for _, side := range []string{"left", "right"} {
			model.namespaces[Namespace(m1, map[string]string{"side": side}).Name] = side
		}
		lists := func(resources ...string) rbacv1.PolicyRule {
			return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: resources, Verbs: []string{"list"}}
		}
		for subject, resource := range ownBindings {
			Allow(m1, lists(resource), subject)
		}
		for name, resources := range roleResources {
			Create(m1, &rbacv1.ClusterRole{ObjectMeta: Named(name), Rules: []rbacv1.PolicyRule{lists(resources...)}})
		}
		Create(hub, &rbacv1.ClusterRole{ObjectMeta: Named("enters-m1"), Rules: []rbacv1.PolicyRule{testfleet.ProxyRule("*", "m1")}})
		callers := [][]rbacv1.Subject{{ann}, {dev}, {bot}, {ann, dev}}
		// The hub lets everyone pass, so only the gateway and the member stand in the way.
		Bind(hub, "cluster-admin", ann, dev, bot)

		seedRapid()
		withheld := 0
		rapid.Check(GinkgoT(), func(t *rapid.T) {
			defer deleteGenerated()
			g := NewWithT(t)
			atRest := func() {
				for _, caller := range callers {
					g.Eventually(model.held).WithArguments(caller).Should(Equal(model.given(caller)), "%v at rest", caller)
				}
			}
			model.change(t)
			model.change(t)
			atRest()
			if rapid.IntRange(0, 2).Draw(t, "the member takes writes") < 2 {
				defer lockOut(m1)()
			} else {
				defer atRest()
			}
			for range 3 {
				model.change(t)
				awaitIndex()
				caller := rapid.SampledFrom(callers).Draw(t, "caller")
				held, given := model.held(caller), model.given(caller)
				g.Expect(held.Difference(given)).To(BeEmpty(), "%v in mid-change", caller)
				withheld += given.Difference(held).Len()
			}
		})
		Expect(withheld).NotTo(BeZero(), "no check met a member that was behind")
	})
})
