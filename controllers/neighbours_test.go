package controllers_test

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

// answering replaces a member's answer for the paths with a suffix.
func answering(suffix, body string) testfleet.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, member http.Handler) {
		if !strings.HasSuffix(r.URL.Path, suffix) {
			member.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, body)
	}
}

// forMember returns a FleetBinding for one of m1's own users.
func forMember(user string, roles ...v1alpha1.RoleGrant) *v1alpha1.FleetBinding {
	binding := FleetBinding("m1", user, roles...)
	binding.Spec.SubjectsFrom = v1alpha1.SubjectsFromMember
	return binding
}

var _ = DescribeTable("A member's wrong answer costs its Cluster a condition, and another nothing", func(wrong testfleet.Interceptor, condition, cause string) {
	onboard(m2)
	o := prepare(m1)
	var fixed atomic.Bool
	o.Cluster.Spec.APIEndpoint = "https://" + Intercept(m1, func(w http.ResponseWriter, r *http.Request, member http.Handler) {
		if fixed.Load() {
			member.ServeHTTP(w, r)
		} else {
			wrong(w, r, member)
		}
	})
	ready(Declare(hub.Cluster, o)).Should(Failing("InvalidAnswer", cause))
	Expect(Condition(hub, o.Cluster, condition)()).To(Failing("InvalidAnswer"))
	Expect(len(o.Cluster.Status.KubernetesVersion)).To(BeNumerically("<", 100))
	AwaitReady(hub, Create(hub, FleetBinding("m2", "alice", Role("view"))))
	Eventually(Get(into(m2, "alice"), "/api/v1/pods")).Should(Answer(200))
	Expect(written(m1)()).To(BeEmpty())
	fixed.Store(true)
	AwaitReady(hub, o.Cluster)
},
	Entry("a List with an empty item", answering("/rolebindings", `{"apiVersion":"v1","kind":"List","items":[{}]}`), "Synced", "it is a List"),
	Entry("a PodList", answering("/clusterroles", `{"apiVersion":"v1","kind":"PodList"}`), "Synced", "it is a PodList"),
	Entry("a list past its bound", answering("/namespaces", strings.Repeat(" ", 17<<20)), "Synced", "larger than 16 MiB"),
	Entry("a version of 1 MB", answering("/version", `{"gitVersion": "v1.37`+strings.Repeat("0", 1<<20)+`"}`), "Reachable", "gitVersion"),
)

var _ = Describe("The operator", func() {
	It("does not put a token in the status when a member names a foreign binding after it", func() {
		o := onboard(m1)
		Create(m1, testfleet.Binding("echo-"+string(o.Manager.Data["token"]), "view", testfleet.Group("fleetauth:clusterrole:view")))
		Eventually(func() []string { return AwaitReady(hub, o.Cluster).Status.ForeignBindings }).WithTimeout(15 * time.Second).
			Should(ContainElement("ClusterRoleBinding echo-[token]"))
	})
})

var _ = Describe("A removal", func() {
	It("passes writes that hang, of every kind, and so does a new grant", func() {
		var hanging atomic.Bool
		var held, mostHeld atomic.Int32
		release := make(chan struct{})
		onboardBehind(func(w http.ResponseWriter, r *http.Request, member http.Handler) {
			if r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/namespaces/kube-public/") && hanging.Load() {
				mostHeld.Store(max(mostHeld.Load(), held.Add(1)))
				select {
				case <-release:
				case <-r.Context().Done():
				}
				held.Add(-1)
			}
			member.ServeHTTP(w, r)
		})
		roles := func(prefix string) (roles []v1alpha1.RoleGrant) {
			for _, resource := range Numbered(prefix, 60) {
				roles = append(roles, listing(resource, "kube-public"))
			}
			return roles
		}
		busy := AwaitReady(hub, Create(hub, forMember("busy", roles("old")...)))
		leaver := AwaitReady(hub, Create(hub, forMember("leaver", Role("view", "default"))))
		hanging.Store(true)
		Edit(hub, busy, func(b *v1alpha1.FleetBinding) { b.Spec.Roles = roles("new") })
		Eventually(held.Load).Should(BeNumerically(">=", 12))

		Remove(hub, leaver)
		Eventually(Can(m1.Login("leaver"), "list", "pods", "default")).WithTimeout(5 * time.Second).Should(BeFalse())
		Expect(Condition(hub, busy, v1alpha1.ConditionReady)()).NotTo(Passing())
		newcomer := Create(hub, FleetBinding("m1", "newcomer", Role("view", "default")))
		Eventually(Condition(hub, newcomer, v1alpha1.ConditionReady)).WithTimeout(5 * time.Second).Should(Passing())
		Expect(mostHeld.Load()).To(BeNumerically("<=", 48))
		close(release)
		AwaitReady(hub, busy)
	})

	It("is not called done by a new leader that has not heard from the member", func() {
		network := Must(testfleet.NewRelay(ctx, 0, testfleet.Loopback(m1.Port)))
		DeferCleanup(network.Close)
		o := prepare(m1)
		o.Cluster.Spec.APIEndpoint = "https://" + network.Address
		AwaitReady(hub, Declare(hub.Cluster, o))
		onboard(m2)
		moved, expiring, crowded := forMember("local", Role("view")), forMember("local", Role("edit")), forMember("local", Role("admin"))
		unrelated := AwaitReady(hub, Create(hub, FleetBinding("m2", "alice", Role("view"))))
		for _, binding := range []*v1alpha1.FleetBinding{moved, expiring, crowded} {
			AwaitReady(hub, Create(hub, binding))
		}
		notRemoved := And(HaveField("UnconfirmedRemovals", ConsistOf("m1")), HaveField("Conditions", ConsistOf(Failing("NotSynced", "m1: its bindings are not removed yet"))))
		status := func(binding *v1alpha1.FleetBinding) (v1alpha1.FleetBindingStatus, error) {
			latest := &v1alpha1.FleetBinding{}
			err := hub.Get(ctx, client.ObjectKeyFromObject(binding), latest)
			return latest.Status, err
		}

		By("listing a removal before more than 32 other failures")
		network.Retarget()
		network.Cut()
		Edit(hub, crowded, func(b *v1alpha1.FleetBinding) { b.Spec.ClusterNames = Numbered("absent", 40) })
		Eventually(status).WithArguments(crowded).Should(And(notRemoved, HaveField("Failures", HaveLen(v1alpha1.MaxFailures))))

		By("making two more due while no leader runs")
		restart(nil, func() {
			Edit(hub, moved, func(b *v1alpha1.FleetBinding) { b.Spec.ClusterNames = []string{"m2"} })
			Edit(hub, expiring, func(b *v1alpha1.FleetBinding) { b.Spec.ExpiresAt = new(metav1.Now()) })
			Edit(hub, crowded, func(b *v1alpha1.FleetBinding) { b.Spec.ClusterNames = []string{"m2"} })
		})
		for _, binding := range []*v1alpha1.FleetBinding{moved, expiring, crowded} {
			Eventually(func() (int64, error) {
				latest, err := status(binding)
				Expect(latest.ObservedGeneration < binding.Generation || len(latest.UnconfirmedRemovals) > 0).To(BeTrue())
				return latest.ObservedGeneration, err
			}).Should(Equal(binding.Generation))
			Eventually(status).WithArguments(binding).Should(notRemoved)
		}
		Expect(Condition(hub, unrelated, v1alpha1.ConditionReady)()).To(Passing())

		network.Retarget(testfleet.Loopback(m1.Port))
		AwaitReady(hub, moved)
		AwaitReady(hub, crowded)
		Eventually(Condition(hub, expiring, v1alpha1.ConditionReady)).Should(Failing("Expired"))
		Expect(writtenForBindings(m1)()).To(BeEmpty())
	})
})

var _ = Describe("Someone else's objects with our marks", func() {
	It("are left alone if they have another name", func() {
		onboard(m1)
		namespace, since := Namespace(m1, nil).Name, writes(m1)
		var creating errgroup.Group
		creating.SetLimit(4)
		for _, name := range Numbered("theirs", 100) {
			creating.Go(func() error {
				return m1.Create(ctx, &rbacv1.RoleBinding{RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"}, ObjectMeta: metav1.ObjectMeta{
					Namespace: namespace, Name: name, Labels: map[string]string{v1alpha1.ManagedBy: v1alpha1.ByReconciler},
				}})
			})
		}
		Expect(creating.Wait()).To(Succeed())
		DeferCleanup(func() {
			Expect(m1.DeleteAllOf(ctx, &rbacv1.RoleBinding{}, client.InNamespace(namespace))).To(Succeed())
		})
		Consistently(since).Should(BeEmpty())
	})

	It("start no loop and cost nobody access, when they are copies from a parent namespace", func() {
		onboard(m1)
		parent, child := Namespace(m1, nil).Name, Namespace(m1, nil).Name
		AwaitReady(hub, Create(hub, FleetBinding("m1", "alice", Role("view", parent, child))))
		Grant(hub, "m1", testfleet.Account(parent, "bot"), testfleet.Account(child, "runner"))
		runner := into(m1, "system:serviceaccount:"+child+":runner")
		Eventually(Get(runner, "/api")).Should(Answer(200))
		Eventually(Get(into(m1, "system:serviceaccount:"+parent+":bot"), "/api")).Should(Answer(200))

		// As the hierarchical namespace controller does, this overwrites what has the same name.
		propagate := func() {
			originals := Must(m1.Kubectl(ctx, "", "get", "roles,rolebindings", "--namespace="+parent, "--output=json"))
			copies := strings.ReplaceAll(originals, `"namespace": "`+parent+`",`, `"namespace": "`+child+`",`)
			for _, field := range []string{"resourceVersion", "uid"} {
				copies = strings.ReplaceAll(copies, `"`+field+`"`, `"former-`+field+`"`)
			}
			Eventually(m1.Kubectl).WithArguments(ctx, copies, "apply", "--validate=false", "--filename=-").ShouldNot(BeEmpty())
		}
		DeferCleanup(func() { Must(m1.Kubectl(ctx, "", "delete", "roles,rolebindings", "--all", "--namespace="+child)) })
		propagate()
		Eventually(written(m1)).Should(ContainElements("Role "+child+"/fleetauth-impersonator:"+child, "RoleBinding "+child+"/fleetauth-impersonator:"+child))
		Eventually(func(g Gomega) { g.Consistently(writes(m1)).Should(BeEmpty()) }).Should(Succeed())

		since := writes(m1)
		propagate()
		restart(nil, nil)
		Consistently(since).WithTimeout(2 * time.Second).Should(BeEmpty())
		Expect(Get(runner, "/api")()).To(Answer(200))
		Expect(Get(into(m1, "alice"), "/api/v1/namespaces/"+child+"/pods")()).To(Answer(200))
	})
})
