package controllers_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

// The subjects that random grants name. The last three are reserved.
var (
	plainSubjects = []rbacv1.Subject{
		testfleet.User("ann"), testfleet.User("dev"), testfleet.Group("dev"), testfleet.Group("night shift"),
		testfleet.Account("team-a", "bot"), testfleet.Group("system:serviceaccounts:team-b"),
	}
	allSubjects = append(slices.Clone(plainSubjects), testfleet.Group("system:nodes"), testfleet.User("system:operator"), testfleet.Account("kube-system", "bot"))
	generated   = map[string]string{"generated": "yes"}
	fleetNames  = []string{"one", "two"}
)

// changeSomething makes one random change on the hub.
func changeSomething(t *rapid.T) {
	name := rapid.SampledFrom(fleetNames).Draw(t, "name")
	metadata, pick := metav1.ObjectMeta{Name: name, Labels: generated}, func(what string, from ...string) string { return rapid.SampledFrom(from).Draw(t, what) }
	clusters := rapid.SliceOfN(rapid.SampledFrom([]string{"m1", "m2", "m3"}), 0, 2)
	var object client.Object
	switch pick("kind", "role", "role", "binding", "binding", "fleetbinding", "label") {
	case "role":
		role := &rbacv1.ClusterRole{ObjectMeta: metadata}
		for range rapid.IntRange(1, 2).Draw(t, "rules") {
			role.Rules = append(role.Rules, rbacv1.PolicyRule{
				APIGroups: []string{pick("group", proxyv1.Group, proxyv1.Group, "*", "fleetauth.io")},
				Resources: []string{pick("resource", proxyv1.ProxyResource, proxyv1.ProxyResource, "*", "*/proxy", "clusters")},
				Verbs:     []string{pick("verb", "*", "get", "create", "list")}, ResourceNames: clusters.Draw(t, "clusters"),
			})
		}
		object = role
	case "binding":
		object = testfleet.Binding(name, pick("role", fleetNames...), rapid.SliceOfN(rapid.SampledFrom(allSubjects), 1, 4).Draw(t, "subjects")...)
	case "fleetbinding":
		binding, subject := FleetBinding("", "", Role("view")), rapid.SampledFrom(plainSubjects).Draw(t, "subject")
		binding.Name, binding.Spec.Subjects[0] = name, v1alpha1.Subject{Kind: subject.Kind, Namespace: subject.Namespace, Name: subject.Name}
		binding.Spec.SubjectsFrom = v1alpha1.SubjectSource(pick("from", "Hub", "Hub", "Member"))
		if binding.Spec.ClusterNames = clusters.Draw(t, "clusters"); len(binding.Spec.ClusterNames) == 0 {
			binding.Spec.ClusterSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"env": "a"}}
		}
		object = binding
	case "label":
		Expect(hub.Merge(ctx, &v1alpha1.Cluster{ObjectMeta: Named(pick("cluster", "m1", "m2"))}, `{"metadata": {"labels": {"env": "`+pick("env", "a", "b")+`"}}}`)).To(Succeed())
		return
	}
	putOrDelete(t, object)
}

func putOrDelete(t *rapid.T, object client.Object) {
	object.SetLabels(generated)
	if rapid.IntRange(0, 4).Draw(t, "delete") == 4 {
		Expect(client.IgnoreNotFound(hub.Delete(ctx, object))).To(Succeed())
		return
	}
	// An update where the server allows one, and otherwise a replacement.
	if old := object.DeepCopyObject().(client.Object); hub.Get(ctx, client.ObjectKeyFromObject(object), old) == nil {
		if object.SetResourceVersion(old.GetResourceVersion()); hub.Update(ctx, object) == nil {
			return
		}
		Remove(hub, old)
		object.SetResourceVersion("")
	}
	Expect(hub.Create(ctx, object)).To(Succeed())
}

// allows asks a server's own authorizer.
func allows(server *testfleet.Server, who grant.UserInfo, attributes authorizationv1.ResourceAttributes) bool {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: who.User, Groups: who.Groups, ResourceAttributes: &attributes}}
	Expect(server.Create(ctx, review)).To(Succeed())
	return review.Status.Allowed
}

// callerOf returns a caller who is the given subjects, and nothing else.
func callerOf(subjects ...rbacv1.Subject) grant.UserInfo {
	caller := grant.UserInfo{User: "nobody", Groups: []string{"system:authenticated"}}
	for _, subject := range subjects {
		switch subject.Kind {
		case rbacv1.GroupKind:
			caller.Groups = append(caller.Groups, subject.Name)
		case rbacv1.UserKind:
			caller.User = subject.Name
		default:
			caller.User = "system:serviceaccount:" + subject.Namespace + ":" + subject.Name
		}
	}
	return caller
}

// rebuiltTable reads the hub from scratch.
func rebuiltTable() *grant.Table {
	table, roles, bindings, fleetBindings := grant.NewTable(v1alpha1.DefaultNamespace), &rbacv1.ClusterRoleList{}, &rbacv1.ClusterRoleBindingList{}, &v1alpha1.FleetBindingList{}
	Expect(errors.Join(hub.List(ctx, roles), hub.List(ctx, bindings), hub.List(ctx, fleetBindings))).To(Succeed())
	for i := range roles.Items {
		table.SetRole(&roles.Items[i])
	}
	for i := range bindings.Items {
		table.SetBinding(&bindings.Items[i])
	}
	for i := range fleetBindings.Items {
		table.SetFleetBinding(&fleetBindings.Items[i])
	}
	return table
}

// checkMember checks every promise for one member, and returns how many callers got in.
func checkMember(g Gomega, member *testfleet.Server, ownPort *rest.Config, callers [][]rbacv1.Subject) (entered int) {
	cluster, table, sent := &v1alpha1.Cluster{}, rebuiltTable(), sets.New[grant.Subject]()
	Expect(hub.Get(ctx, client.ObjectKey{Name: member.Name}, cluster)).To(Succeed())
	for _, subjects := range callers {
		caller := callerOf(subjects...)
		unreserved := callerOf(slices.DeleteFunc(slices.Clone(subjects), func(s rbacv1.Subject) bool {
			// Of several users, the caller is only the last.
			return !slices.Contains(plainSubjects, s) || s.Kind != rbacv1.GroupKind && callerOf(s).User != caller.User
		})...)
		login := rest.CopyConfig(ownPort)
		login.Impersonate = rest.ImpersonationConfig{UserName: caller.User, Groups: caller.Groups}
		// The hub's authorizer has no part in this answer, so it shows the live index alone.
		var listed proxyv1.AccessibleCluster
		g.Expect(json.Unmarshal([]byte(Must(Get(login, proxyv1.AccessibleClustersPath+"/"+member.Name)()).Body), &listed)).To(Succeed())

		for verb, method := range map[grant.Verbs]string{grant.Get: http.MethodGet, grant.Create: http.MethodPost} {
			about := fmt.Sprintf("%v to %s on %s", caller, method, member.Name)
			entry := authorizationv1.ResourceAttributes{Verb: verb.Names()[0], Group: proxyv1.Group, Resource: "clusters", Subresource: "proxy", Name: member.Name}
			wildcard := entry
			wildcard.Group, wildcard.Resource = "unrelated.example", "things"
			at := slices.IndexFunc(listed.Access, func(a proxyv1.Access) bool { return slices.Contains(a.Verbs, entry.Verb) })
			decision, wanted := table.Decide(grant.ClusterOf(cluster), caller, verb, time.Now())
			admitted := at >= 0
			g.Expect(admitted).To(Equal(wanted), "the live index differs from a rebuilt one: %s", about)

			response := Must(testfleet.Request(ctx, testfleet.Via(login, member.Name), method, "/apis/authentication.k8s.io/v1/selfsubjectreviews", http.Header{"Content-Type": {"application/json"}}, "{}"))
			if !admitted {
				g.Expect(response).To(Answer(403, "has no grant"), about)
				g.Expect(allows(hub, unreserved, entry) && !allows(hub, unreserved, wildcard)).To(BeFalse(), "an explicit grant is refused: %s", about)
				continue
			}
			entered++
			access := listed.Access[at]
			g.Expect(grant.UserInfo{User: access.User, Groups: access.Groups}).To(Equal(decision.Sent), about)
			g.Expect(allows(hub, caller, entry)).To(BeTrue(), "the hub does not allow %s", about)
			g.Expect(response.Body).NotTo(Or(ContainSubstring("fleetauth: "), ContainSubstring("impersonate")), about)
			// A FleetBinding needs the stand-in as soon as an RBAC grant that also names the caller ends.
			byFleetBinding := slices.ContainsFunc(access.Groups, func(group string) bool { return strings.HasPrefix(group, grant.BindingGroupPrefix) })
			if sent.Insert(grant.User(access.User)); access.User != caller.User || byFleetBinding {
				sent.Insert(grant.User(grant.GroupMember))
			}
			for _, group := range access.Groups {
				sent.Insert(grant.Group(group))
			}
		}
	}
	names := slices.Concat(allSubjects, []rbacv1.Subject{testfleet.User("nobody"), testfleet.User(grant.GroupMember), testfleet.Group("system:masters"),
		testfleet.Group("ann"), testfleet.Account("team-b", "bot"), testfleet.Group(grant.BindingGroupPrefix + "one"), testfleet.Group(grant.BindingGroupPrefix + "two"),
		testfleet.Group("fleetauth:clusterrole:view"), testfleet.Group("system:serviceaccounts"), testfleet.Group("system:serviceaccounts:team-a")})
	for _, name := range names {
		subject := grant.Group(name.Name)
		if name.Kind != rbacv1.GroupKind {
			subject = grant.User(callerOf(name).User)
		}
		right := authorizationv1.ResourceAttributes{Verb: "impersonate", Resource: strings.ToLower(name.Kind) + "s", Namespace: name.Namespace, Name: name.Name}
		g.Expect(allows(member, grant.UserInfo{User: grant.ClusterOf(cluster).Impersonator.Name}, right)).To(Equal(sent.Has(subject)), "impersonating %v in %s", name, member.Name)
	}
	return entered
}

// seedRapid makes the properties repeatable and quick, unless flags say otherwise.
func seedRapid() {
	settings := map[string]string{"rapid.seed": "1", "rapid.checks": "12", "rapid.nofailfile": "true"}
	if os.Getenv("LONG") != "" {
		settings["rapid.checks"] = "200"
	}
	flag.Visit(func(given *flag.Flag) { delete(settings, given.Name) })
	for name, value := range settings {
		Expect(flag.Set(name, value)).To(Succeed())
	}
}

func deleteGenerated() {
	for _, kind := range []client.Object{&v1alpha1.FleetBinding{}, &rbacv1.ClusterRoleBinding{}, &rbacv1.ClusterRole{}} {
		Expect(hub.DeleteAllOf(ctx, kind, client.MatchingLabels(generated))).To(Succeed())
	}
}

var _ = Describe("After random changes", func() {
	It("the gateway, the hub's authorizer and the members' agree", func() {
		onboard(m1)
		onboard(m2)
		Bind(hub, "cluster-admin", testfleet.Account("default", "prober"))
		ownPort := Must(hub.OwnPort(ctx, running.Gateway, Must(hub.Token(ctx, "default", "prober"))))
		seedRapid()
		entered := 0
		rapid.Check(GinkgoT(), func(t *rapid.T) {
			defer deleteGenerated()
			for range rapid.IntRange(6, 20).Draw(t, "changes") {
				changeSomething(t)
			}
			callers := rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom(allSubjects), 2, 5), 2, 2).Draw(t, "callers")
			for subject := range slices.Chunk(allSubjects, 1) {
				callers = append(callers, subject)
			}
			NewWithT(t).Eventually(func(g Gomega) {
				entered += checkMember(g, m1, ownPort, callers) + checkMember(g, m2, ownPort, callers)
			}).WithTimeout(40 * time.Second).Should(Succeed())
		})
		Expect(entered).To(BeNumerically(">", 20), "the generator makes too few grants to show anything")
	})
})
