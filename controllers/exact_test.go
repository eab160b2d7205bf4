package controllers_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

// onboardBehind is onboard for m1, with a handler between the operator and the member.
func onboardBehind(handle testfleet.Interceptor) {
	GinkgoHelper()
	o := prepare(m1)
	o.Cluster.Spec.APIEndpoint = "https://" + Intercept(m1, handle)
	AwaitReady(hub, Declare(hub.Cluster, o))
}

// listing returns a role that may list one kind of thing.
func listing(resource string, namespaces ...string) v1alpha1.RoleGrant {
	return v1alpha1.RoleGrant{
		Rules: []v1alpha1.PolicyRule{{APIGroups: []string{""}, Resources: []string{resource}, Verbs: []string{"list"}}}, Namespaces: namespaces, ClusterWide: len(namespaces) == 0,
	}
}

var _ = Describe("A FleetBinding's rights", func() {
	DescribeTable("do not pass to a new FleetBinding of the same name, across a restart", func(verbs []string) {
		onboard(m1)
		first := AwaitReady(hub, Create(hub, FleetBinding("m1", "alice", Role("cluster-admin"))))
		Eventually(Get(into(m1, "alice"), "/api/v1/secrets")).Should(Answer(200))
		limitManager(m1, verbs...)
		second := FleetBinding("m1", "bob", Role("view"))
		second.Name = first.Name
		Remove(hub, first)
		Create(hub, second)
		restart(nil, nil)
		Eventually(Get(into(m1, "bob"), "/api")).Should(Answer(200))
		Consistently(Get(into(m1, "bob"), "/api/v1/secrets")).Should(Answer(403, "secrets is forbidden"))
		Expect(written(m1)()).To(ContainElement(HaveSuffix(":cluster-admin")), "the stale binding was removed")
	}, managerLimits)

	DescribeTable("change one namespace at a time while the member takes no write", func(padding int) {
		onboard(m1)
		binding := Create(hub, FleetBinding("m1", "alice", Role("view", append(Numbered("absent", padding), "default", "kube-public")...)))
		alice := into(m1, "alice")
		Eventually(Can(alice, "list", "pods", "default")).Should(BeTrue())
		Eventually(Can(alice, "list", "pods", "kube-public")).Should(BeTrue())
		lockOut(m1)
		Edit(hub, binding, func(b *v1alpha1.FleetBinding) {
			b.Spec.Roles[0].Namespaces = append(Numbered("absent", padding), "kube-node-lease", "default")
		})
		restart(nil, nil)
		Expect(Get(alice, "/api/v1/namespaces/kube-public/pods")()).To(Answer(403, "pods is forbidden"))
		Expect(Can(alice, "list", "pods", "kube-public")()).To(BeFalse())
		Expect(Get(alice, "/api/v1/namespaces/default/pods")()).To(Answer(200))
		Expect(Can(alice, "list", "pods", "default")()).To(BeTrue())
		Expect(testfleet.Output(testfleet.KubectlCommand(ctx, Kubeconfig(alice), "auth", "can-i", "--list"), "")).To(ContainSubstring("deployments"))
	}, Entry("in a short list", 0), Entry("in a list of 1,000", 998))

	It("all arrive when they need more groups than one ClusterRole holds", func() {
		onboard(m1)
		namespaces := append(Numbered("absent", 999), "default")
		binding := FleetBinding("m1", "alice")
		resources := []string{"pods", "services", "secrets", "configmaps", "endpoints"}
		for _, resource := range resources {
			binding.Spec.Roles = append(binding.Spec.Roles, listing(resource, namespaces...))
		}
		Create(hub, binding)
		for _, resource := range resources {
			Eventually(Get(into(m1, "alice"), "/api/v1/namespaces/default/"+resource)).Should(Answer(200))
		}
		Expect(written(m1)()).To(ContainElement("ClusterRole fleetauth-impersonator:groups-1"))
		Remove(hub, binding)
		Eventually(written(m1)).ShouldNot(ContainElement(ContainSubstring(":groups-")))
	})

	It("cost a first request a few calls and no list, for a user in 100 FleetBindings", func() {
		var calls, lists atomic.Int32
		onboardBehind(func(w http.ResponseWriter, r *http.Request, member http.Handler) {
			if probe := r.URL.Path == "/version" || strings.HasSuffix(r.URL.Path, "/kube-system") || strings.HasSuffix(r.URL.Path, "/selfsubjectaccessreviews"); !probe {
				calls.Add(1)
			}
			if strings.HasSuffix(r.URL.Path, "bindings") || strings.HasSuffix(r.URL.Path, "/namespaces") {
				lists.Add(1)
			}
			member.ServeHTTP(w, r)
		})
		var bindings []*v1alpha1.FleetBinding
		for _, resource := range append(Numbered("things", 99), "pods") {
			bindings = append(bindings, Create(hub, FleetBinding("m1", "alice", listing(resource, "default"))))
		}
		for _, binding := range bindings {
			AwaitReady(hub, binding)
		}
		standBy()
		calls.Store(0)
		lists.Store(0)
		Expect(Get(into(m1, "alice"), "/api/v1/namespaces/default/pods")()).To(Answer(200))
		Expect(calls.Load()).To(BeNumerically("<=", 8))
		Expect(lists.Load()).To(BeZero())
	})

	It("fail no request while the user's other FleetBindings come and go", func() {
		// Callers' requests are slower than the reconciler's writes, and so are overtaken by them.
		var refusals atomic.Int32
		onboardBehind(func(w http.ResponseWriter, r *http.Request, member http.Handler) {
			if r.Header.Get("Impersonate-User") != "" {
				<-time.After(150 * time.Millisecond)
			}
			member.ServeHTTP(statusSpy{w, func(code int) {
				if code == http.StatusForbidden {
					refusals.Add(1)
				}
			}}, r)
		})
		AwaitReady(hub, Create(hub, FleetBinding("m1", "alice", Role("view"))))
		alice := into(m1, "alice")
		watch := Watch(alice)
		var callers []func() map[int]int
		for range 4 {
			callers = append(callers, Traffic(alice, "/api/v1/pods"))
		}
		ticker := time.NewTicker(time.Second / 6)
		defer ticker.Stop()
		previous := Create(hub, FleetBinding("m1", "alice", Role("edit")))
		for i := 0; i < 30 || refusals.Load() == 0 && i < 120; i++ {
			<-ticker.C
			next := Create(hub, FleetBinding("m1", "alice", listing(fmt.Sprint("things", i))))
			Expect(WhoAmI(alice)()).To(HaveField("Username", "fleetauth:user:alice"))
			Expect(hub.Delete(ctx, previous)).To(Succeed())
			previous = next
		}
		for _, codes := range callers {
			Expect(codes()).To(And(HaveLen(1), HaveKey(200)))
		}
		Expect(watch).NotTo(BeClosed())
		Expect(refusals.Load()).NotTo(BeZero(), "no request met a member that had dropped one of its groups")
	})

	It("do not count toward a cluster's limit on subjects, and a new subject costs no write", func() {
		o := onboard(m1)
		var binding *v1alpha1.FleetBinding
		for i := range grant.MaxSubjects/1000 + 1 {
			binding = FleetBinding("m1", "", Role("view"))
			binding.Spec.Subjects = nil
			for _, name := range Numbered(fmt.Sprint("user", i), 999) {
				binding.Spec.Subjects = append(binding.Spec.Subjects, v1alpha1.Subject{Kind: rbacv1.UserKind, Name: name})
			}
			AwaitReady(hub, Create(hub, binding))
		}
		AwaitReady(hub, o.Cluster)
		since := writes(m1)
		Edit(hub, binding, func(b *v1alpha1.FleetBinding) {
			b.Spec.Subjects = append(b.Spec.Subjects, v1alpha1.Subject{Kind: rbacv1.UserKind, Name: "newcomer"})
		})
		AwaitReady(hub, binding)
		Consistently(since).Should(BeEmpty())
		Eventually(Get(into(m1, "newcomer"), "/api/v1/pods")).Should(Answer(200))
		Eventually(since).Should(HaveExactElements(HaveSuffix("/clusterroles/fleetauth-impersonator:users")))
	})

	It("reach the hub only by name or with includeHub, unless they are for its own subjects", func() {
		onboard(m1)
		self := onboard(hub).Cluster
		Expect(self.Status.IsHub).To(BeTrue())
		Expect(hub.Merge(ctx, self, `{"metadata": {"labels": {"role": "hub"}}}`)).To(Succeed())
		everywhere, selecting, own := FleetBinding("", "alice", Role("edit")), FleetBinding("", "bob", Role("edit")), FleetBinding("", "local", Role("view"))
		everywhere.Spec.ClusterNames, everywhere.Spec.AllClusters = nil, true
		selecting.Spec.ClusterNames, selecting.Spec.ClusterSelector = nil, &metav1.LabelSelector{MatchLabels: self.Labels}
		own.Spec.ClusterNames, own.Spec.AllClusters, own.Spec.SubjectsFrom = nil, true, v1alpha1.SubjectsFromMember

		AwaitReady(hub, Create(hub, FleetBinding("hub", "carol", Role("edit"))))
		Eventually(Get(into(hub, "carol"), "/api/v1/secrets")).Should(Answer(200))
		Expect(AwaitReady(hub, Create(hub, own)).Status).To(And(HaveField("ClustersSynced", 2), HaveField("SkippedHub", "")))
		Expect(AwaitReady(hub, Create(hub, everywhere)).Status).To(And(HaveField("ClustersMatched", 1), HaveField("SkippedHub", "hub")))
		Eventually(Condition(hub, Create(hub, selecting), v1alpha1.ConditionReady)).Should(Failing("NoClustersMatched", "it is the hub", "includeHub"))
		policy := Offer(hub, "m1", nil)
		for role, message := range map[string]string{"hub": "it is the hub, which takes includeHub", "absent": "no Cluster matches; see"} {
			Edit(hub, policy, func(p *v1alpha1.AccessPolicy) {
				p.Spec.ClusterNames, p.Spec.ClusterSelector = nil, &metav1.LabelSelector{MatchLabels: map[string]string{"role": role}}
			})
			Eventually(Condition(hub, policy, v1alpha1.ConditionReady)).Should(Failing("NoClustersMatched", message))
		}
		Expect(Get(into(hub, "alice"), "/api/v1/secrets")()).To(Answer(403, "has no grant"))
		Expect(Get(into(hub, "bob"), "/api/v1/secrets")()).To(Answer(403))

		Edit(hub, everywhere, func(b *v1alpha1.FleetBinding) { b.Spec.IncludeHub = true })
		Eventually(Get(into(hub, "alice"), "/api/v1/secrets")).Should(Answer(200))
		Expect(AwaitReady(hub, everywhere).Status).To(And(HaveField("ClustersSynced", 2), HaveField("SkippedHub", "")))
	})
})

type statusSpy struct {
	http.ResponseWriter
	saw func(code int)
}

func (s statusSpy) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (s statusSpy) WriteHeader(code int) {
	s.saw(code)
	s.ResponseWriter.WriteHeader(code)
}
