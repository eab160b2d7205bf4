// Package upgrade replaces the last release, built from the git history, with this checkout.
package upgrade

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var ctx = context.Background()

func TestUpgrade(t *testing.T) { Run(t, "upgrade") }

// buildRelease returns a directory with the release's two programs and its install.yaml.
func buildRelease() string {
	dir := GinkgoT().TempDir()
	released := strings.TrimSpace(string(Must(os.ReadFile(filepath.Join(testfleet.Root(), "hack", "release", "last-commit")))))
	build := exec.CommandContext(ctx, "bash", "-ec", `set -o pipefail
		git -C "$1" archive "$2" | tar -x
		go build -ldflags='-s -w' -o . . ./cmd/kubectl-fleetauth
		"$3" kustomize config/default >install.yaml`, "build", testfleet.Root(), released, testfleet.Kubernetes("kubectl"))
	build.Dir, build.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	_, err := testfleet.Output(build, "")
	Expect(err).NotTo(HaveOccurred(), "building %s takes a clone with its whole history", released)
	return dir
}

// stored returns what users have put on the hub.
func stored(hub *testfleet.Server) string {
	return Must(hub.Kubectl(ctx, "", "get", "clusters,fleetbindings,secrets", "--all-namespaces",
		`--output=jsonpath={range .items[*]}{.metadata.uid} {.metadata.generation} {.metadata.labels} {.spec} {.data}{"\n"}{end}`))
}

var _ = It("An upgrade under traffic loses nothing stored, gives nobody a right, and prunes the old objects", func() {
	old, program := buildRelease(), BuildOperator()
	fleet := StartFleet(testfleet.ServerOptions{Name: "hub", Manifest: filepath.Join(old, "install.yaml")}, testfleet.ServerOptions{Name: "m1"}, testfleet.ServerOptions{Name: "m2"})
	hub, m1, m2 := fleet.Hub, fleet.Members[0], fleet.Members[1]
	into := func(cluster, user string, groups ...string) *rest.Config {
		return testfleet.Via(hub.Login(user, groups...), cluster)
	}
	service := Must(testfleet.NewRelay(ctx, fleet.GatewayPort))
	DeferCleanup(service.Close)
	start := func(program string) *testfleet.Operator {
		replica := Must(fleet.RunOperator(program, Must(hub.OperatorConfig(ctx)), testfleet.NewPorts(0), "--leader-elect"))
		Expect(replica.Await(ctx)).To(Succeed())
		service.Retarget(testfleet.Loopback(replica.Gateway))
		Expect(hub.AwaitGateway(ctx)).To(Succeed())
		return replica
	}
	before := start(filepath.Join(old, "fleetauth"))

	By("setting a fleet up with the release")
	for _, member := range []*testfleet.Server{m1, hub} {
		Must(testfleet.Output(exec.CommandContext(ctx, filepath.Join(old, "kubectl-fleetauth"), "join", member.Name,
			"--kubeconfig="+hub.Kubeconfig, "--cluster-kubeconfig="+member.Kubeconfig), ""))
	}
	Expect(hub.Declare(ctx, Must(m2.Prepare(ctx, "m2", v1alpha1.DefaultJoinNamespace)))).To(Succeed())
	create := func(name string, binding *v1alpha1.FleetBinding) *v1alpha1.FleetBinding {
		binding.Name = name
		Expect(hub.Create(ctx, binding)).To(Succeed())
		return binding
	}
	team, component := FleetBinding("", "", Role("view"), Role("edit", "default")), FleetBinding("m1", "local", Role("view", "default"))
	team.Spec.ClusterNames, team.Spec.AllClusters = nil, true
	team.Spec.Subjects = []v1alpha1.Subject{{Kind: "Group", Name: "dev"}, {Kind: "ServiceAccount", Namespace: "tekton", Name: "bot"}}
	component.Spec.SubjectsFrom = v1alpha1.SubjectsFromMember
	AwaitReady(hub, create("team", team))
	AwaitReady(hub, create("component", component))
	Grant(hub, "m1", testfleet.User("rita"), testfleet.Account("ci", "deployer"))
	Bind(m1, "view", testfleet.User("rita"), testfleet.Group("system:serviceaccounts:ci"))

	By("leaving a stale binding to cluster-admin in a member that takes no more writes")
	reused := AwaitReady(hub, create("reused", FleetBinding("m2", "sam", Role("cluster-admin"))))
	manager, verbs := &rbacv1.ClusterRole{ObjectMeta: Named(v1alpha1.ManagerName)}, []string{"get", "list", "watch"}
	swapVerbs := func() {
		Edit(m2, manager, func(r *rbacv1.ClusterRole) { r.Rules[0].Verbs, verbs = verbs, r.Rules[0].Verbs })
	}
	Grant(hub, "m2", testfleet.User("val"))
	Eventually(Get(into("m2", "val"), "/api")).Should(Answer(200))
	swapVerbs()
	Edit(hub, reused, func(b *v1alpha1.FleetBinding) { b.Spec.Subjects[0].Name, b.Spec.Roles[0].ClusterRole = "val", "view" })
	Eventually(Condition(hub, reused, v1alpha1.ConditionReady)).Should(Failing("NotSynced"))

	const secrets, ownSecrets, pods = "/api/v1/secrets", "/api/v1/namespaces/default/secrets", "/api/v1/namespaces/default/pods"
	dana, deployer := into("m1", "dana", "dev"), into("m1", "system:serviceaccount:ci:deployer")
	Eventually(Get(dana, ownSecrets)).Should(Answer(200))
	Eventually(Get(deployer, pods)).Should(Answer(200))
	Eventually(Get(into("hub", "dana", "dev"), pods)).Should(Answer(200))
	Expect(Get(into("m2", "val"), secrets)()).To(Answer(403))
	uninterrupted := []func() map[int]int{Traffic(into("m1", "rita"), pods), Traffic(deployer, pods), Traffic(m1.Login("local"), pods)}
	refused := []func() map[int]int{Traffic(dana, secrets), Traffic(into("m1", "stranger"), pods), Traffic(into("m2", "val"), secrets)}
	Traffic(dana, ownSecrets)
	snapshot := stored(hub)

	By("applying the new manifests, and replacing the operator")
	Expect(hub.Install(ctx, fleet.GatewayPort)).To(Succeed())
	after := start(program)
	before.Signal(syscall.SIGTERM)
	Expect(before.ExitCode()).To(BeZero())
	stopped := time.Now()
	Eventually(Get(dana, ownSecrets)).WithTimeout(20 * time.Second).Should(Answer(200))
	AddReportEntry("a FleetBinding's caller is back after", time.Since(stopped))
	Eventually(WhoAmI(dana)).Should(Seen("fleetauth:user:dana", "fleetauth:binding:team", "fleetauth:clusterrole:view", "fleetauth:clusterrole:edit/default"))
	Eventually(Get(into("hub", "dana", "dev"), pods)).Should(Answer(403, "has no grant"))
	Consistently(Get(into("m2", "val"), secrets)).Should(Answer(403, "secrets is forbidden"))

	By("pruning, in the second member once it takes writes")
	swapVerbs()
	Eventually(Get(into("m2", "val"), pods)).Should(Answer(200))
	for _, member := range []*testfleet.Server{m1, m2, hub} {
		Eventually(member.Kubectl).WithArguments(ctx, "", "get", "clusterrolebindings,rolebindings,clusterroles,roles", "--all-namespaces", "--selector=fleetauth.io/managed-by=reconciler",
			"--output=jsonpath={.items[*].metadata.namespace} {.items[*].subjects[*].name} {.items[*].roleRef.name}").
			ShouldNot(MatchRegexp("fleetauth:binding:|tekton|cluster-admin"))
		AwaitReady(hub, &v1alpha1.Cluster{ObjectMeta: Named(member.Name)})
	}
	Expect(m1.Get(ctx, client.ObjectKey{Name: "tekton"}, &corev1.Namespace{})).To(Succeed())
	Eventually(func() string { return AwaitReady(hub, team).Status.SkippedHub }).Should(Equal("hub"))
	AwaitReady(hub, component)
	AwaitReady(hub, reused)
	// The API server shows a new field's default on objects that do not have it.
	Expect(strings.ReplaceAll(stored(hub), `"connection":"Direct",`, "")).To(Equal(snapshot), "a Cluster, a FleetBinding or a Secret has changed")
	for _, codes := range refused {
		Expect(codes()).To(And(HaveKey(403), Not(HaveKey(200))))
	}
	for _, codes := range uninterrupted {
		Expect(codes()).To(And(HaveKey(200), Not(HaveKey(403))))
	}

	By("unjoining, with the new plugin, what the old one joined")
	Must(hub.Kubectl(ctx, "", "fleetauth", "unjoin", "m1", "--cluster-kubeconfig="+m1.Kubeconfig))
	Expect(m1.Kubectl(ctx, "", "get", "clusterrolebindings,rolebindings,clusterroles,roles", "-A", "-l=fleetauth.io/managed-by", "-o=name")).To(BeEmpty())
	Expect(after.Log()).NotTo(ContainSubstring("DATA RACE"))
})
