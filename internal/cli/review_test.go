package cli_test

import (
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/access"
	"github.com/fleetauth/fleetauth/internal/cli"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("a review", Ordered, ContinueOnFailure, func() {
	var name, closed, auditor string
	BeforeAll(func() {
		name, closed, auditor = join(m1), join(m2), as(hub.Login("aud"))
		Bind(hub, "fleetauth-auditor", testfleet.User("aud"))
		Expect(plugin("grant", bindingName(), "--user=aud", "--cluster="+name, "--preset=auditor")).To(succeed())
		Eventually(plugin).WithArguments("report", "-o=json", "--cluster="+name, auditor).Should(succeed())
	})
	rights := func(args ...string) []access.Right {
		GinkgoHelper()
		answer := plugin(append(append([]string{"who-can"}, args...), "--cluster="+name, auditor, "-o=json")...)
		Expect(answer).To(succeed())
		return decoded[access.Review](answer).Clusters[0].Rights
	}
	bindIn := func(namespace, role string, subject rbacv1.Subject) *rbacv1.RoleBinding {
		binding := testfleet.Binding(Unique("binding"), role, subject)
		return Create(m1, &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: binding.Name}, RoleRef: binding.RoleRef, Subjects: binding.Subjects})
	}

	It("takes no right to read a Secret", func() {
		Expect(Can(hub.Login("aud"), "get", "secrets", "")()).To(BeFalse())
		Expect(Can(testfleet.Via(hub.Login("aud"), name), "get", "secrets", "")()).To(BeFalse())
	})

	It("tells a developer their namespaces, and an auditor those of someone else", func() {
		binding := bindingName()
		Expect(plugin("grant", binding, "--group=dev", "--cluster="+name, "--clusterrole=edit", "-n=default,kube-public")).To(succeed())
		row := MatchRegexp(name + ` +edit +default,kube-public +never +FleetBinding/` + binding + ` +Group/dev\n`)
		Expect(plugin("access", as(hub.Login("ivy", "dev"))).Out).To(row)
		Expect(plugin("access", "--user=ivy", "--group=dev", auditor).Out).To(row)
		Expect(plugin("access", "--user=ivy", auditor)).To(And(succeed("No grant"), HaveField("Err", ContainSubstring("does not know a user's groups"))))
		Expect(plugin("explain", name, "--as=ivy").Err).To(And(ContainSubstring("does not know a user's groups"), ContainSubstring("--clusterrole=view --kubeconfig="+hub.Kubeconfig)))
		Expect(plugin("explain", name, as(hub.Login("kit"))).Err).To(HaveSuffix("--clusterrole=view\n"))
		Expect(plugin("access", "--user=aud", as(hub.Login("ivy", "dev")))).To(fail("fleetauth-auditor"))
		Expect(hub.Kubectl(ctx, "", "get", "accessibleclusters", "--as=ivy", "--as-group=dev")).To(ContainSubstring("edit in default,kube-public"))
		Expect(hub.Kubectl(ctx, "", "get", "fb", binding)).To(MatchRegexp(`Group/dev +edit in default,kube-public`))
		Expect(plugin("grant", "x", "--user=u", "--all-clusters", "--clusterrole=view", "--dry-run=server")).To(succeed("matches " + name + ", " + closed))
	})

	It("finds a binding that someone made to one of the gateway's names, as doctor does", func() {
		Expect(plugin("grant", bindingName(), "--user=vic", "--cluster="+name, "--clusterrole=view")).To(succeed())
		binding := bindIn("default", "admin", testfleet.Group("fleetauth:clusterrole:view"))
		Expect(rights("get", "secret")).To(ConsistOf(
			And(HaveField("Name", "vic"), HaveField("Namespace", "default"), HaveField("Admin", true), HaveField("MembersOwn", true)),
			And(HaveField("Origin", grant.FromForeign), HaveField("Binding", "RoleBinding/"+binding.Name))))
		Eventually(plugin).WithArguments("doctor", "--cluster="+name).Should(HaveField("Out", ContainSubstring("RoleBinding default/"+binding.Name)))
		Edit(m1, binding, func(binding *rbacv1.RoleBinding) { binding.Subjects[0].Name = "plain" })
		Eventually(plugin).WithArguments("doctor", "--cluster="+name).ShouldNot(HaveField("Out", ContainSubstring(binding.Name)))
	})

	It("lists a right once, under its own binding, though FleetBindings share its role", func() {
		var rows []types.GomegaMatcher
		for _, user := range []string{"una", "val", "wes"} {
			binding := AwaitReady(hub, Create(hub, FleetBinding(name, user, Role("edit", "default"))))
			rows = append(rows, And(HaveField("Name", user), HaveField("Binding", ContainSubstring(":"+binding.Name+":"))))
		}
		Expect(rights("get", "secrets")).To(ConsistOf(rows))
	})

	It("names the objects of a narrow rule, and counts only the verbs that an RBAC grant lets through", func() {
		Allow(hub, testfleet.ProxyRule("get", name), testfleet.User("gus"))
		Allow(m1, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{"db"}, Verbs: []string{"*"}}, testfleet.User("gus"))
		Expect(rights("get", "secrets")).To(ConsistOf(HaveField("ResourceNames", ConsistOf("db"))))
		Expect(rights("get", "secrets/db")).To(HaveLen(1))
		Expect(rights("get", "secrets/other")).To(BeEmpty())
		Expect(rights("delete", "secrets")).To(BeEmpty())
		Expect(plugin("who-can", "get", "secrts", "--cluster="+name, auditor).Err).To(ContainSubstring("check the spelling"))
		Expect(plugin("who-can", "read", "secrets", "--cluster="+name, auditor).Err).To(ContainSubstring("is no verb"))
		Expect(plugin("who-can", "get", "pods/logs", "--cluster="+name, auditor).Err).To(ContainSubstring("no subresource"))
	})

	It("lists a member that cannot be asked as unknown, and fails", func() {
		Expect(plugin("grant", bindingName(), "--user==1+1", "--cluster="+closed, "--clusterrole=view")).To(succeed())
		Expect(plugin("who-can", "get", "secrets", "--all-clusters", auditor)).To(And(fail("unknown for 1 of 2", "[2/2]"), HaveField("Out", MatchRegexp(`Unknown:\n.*\n`+closed))))
		sheet := plugin("report", "-o=csv", auditor)
		Expect(sheet.Code).To(Equal(cli.ExitFailed))
		Expect(csv.NewReader(strings.NewReader(sheet.Out)).ReadAll()).To(ContainElements(
			ContainElements(closed, "unknown", ContainSubstring("forbidden")), ContainElements(closed, "right", "'=1+1"), ContainElements(name, "right", "aud")))
		Expect(plugin("report", "-o=html", auditor).Out).To(ContainSubstring("could not be asked"))
	})

	It("agrees with the member's SubjectAccessReview on random grants", func() {
		random := rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), 0)) //nolint:gosec // Seeded, so that a failure repeats.
		pick := func(from ...string) string { return from[random.IntN(len(from))] }
		namespaces := []string{Namespace(m1, map[string]string{"review": "yes"}).Name, Namespace(m1, nil).Name}
		users := Numbered(Unique("person"), 12)
		groupOf := func(user string) string { return "group-of-" + user }
		for i, user := range users {
			role, subject := pick("view", "edit", "admin", "cluster-admin"), v1alpha1.Subject{Kind: rbacv1.UserKind, Name: user}
			if random.IntN(2) == 0 {
				subject = v1alpha1.Subject{Kind: rbacv1.GroupKind, Name: groupOf(user)}
			}
			binding := FleetBinding(name, user, []v1alpha1.RoleGrant{
				Role(role), Role(role, pick(namespaces...)), {ClusterRole: role, NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"review": "yes"}}},
				{Namespaces: namespaces[1:], Rules: []v1alpha1.PolicyRule{{APIGroups: []string{"*"}, Resources: []string{pick("secrets", "*/exec", "nodes")}, Verbs: []string{pick("*", "get")}}}},
			}[random.IntN(4)])
			switch binding.Spec.Subjects = []v1alpha1.Subject{subject}; i % 4 {
			case 0:
				Grant(hub, name, rbacv1.Subject{Kind: subject.Kind, Name: subject.Name})
				bindIn(pick(namespaces...), role, rbacv1.Subject{Kind: subject.Kind, Name: subject.Name})
				continue
			case 1:
				binding.Spec.SubjectsFrom = v1alpha1.SubjectsFromMember
			case 2:
				bindIn(pick(namespaces...), pick("view", "edit"), []rbacv1.Subject{testfleet.User(grant.UserPrefix + user), testfleet.Group("fleetauth:clusterrole:" + role)}[random.IntN(2)])
			}
			AwaitReady(hub, Create(hub, binding))
		}
		// The member says whom it sees, so that nothing here comes from the code under test.
		seen := map[string]authorizationv1.SubjectAccessReviewSpec{}
		for i, user := range users {
			if seen[user] = (authorizationv1.SubjectAccessReviewSpec{User: user, Groups: []string{groupOf(user)}}); i%4 != 1 {
				login := testfleet.Via(hub.Login(user, groupOf(user)), name)
				Eventually(Get(login, "/api")).Should(Answer(http.StatusOK))
				info := Must(WhoAmI(login)())
				seen[user] = authorizationv1.SubjectAccessReviewSpec{User: info.Username, Groups: info.Groups}
			}
		}
		answers := sets.New[bool]()
		for range 30 {
			typed := pick("secrets", "pods", "pods/exec", "deploy", "rolebindings", "nodes", "namespaces")
			asked := authorizationv1.ResourceAttributes{Verb: pick("get", "list", "create", "delete"), Namespace: pick(namespaces...)}
			listed := rights(asked.Verb, typed, "-n="+asked.Namespace)
			asked.Resource, asked.Subresource, _ = strings.Cut(strings.Replace(typed, "deploy", "deployments", 1), "/")
			asked.Group = map[string]string{"deploy": "apps", "rolebindings": rbacv1.GroupName}[typed]
			if typed == "nodes" || typed == "namespaces" && (asked.Verb == "list" || asked.Verb == "create") {
				asked.Namespace = ""
			}
			for _, user := range users {
				review := &authorizationv1.SubjectAccessReview{Spec: seen[user]}
				review.Spec.ResourceAttributes = &asked
				Expect(m1.Create(ctx, review)).To(Succeed())
				found := slices.ContainsFunc(listed, func(r access.Right) bool {
					return r.Name == user || r.Name == groupOf(user) || r.Name == grant.UserPrefix+user
				})
				Expect(found).To(Equal(review.Status.Allowed), fmt.Sprint(user, asked, listed))
				answers.Insert(found)
			}
		}
		Expect(answers).To(HaveLen(2))
	})
})
