package cli_test

import (
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

// words splits a command that the plugin printed, as a shell does.
func words(command string) []string {
	GinkgoHelper()
	split := Must(testfleet.Output(exec.CommandContext(ctx, "bash", "-c", `printf '%s\0' `+command), ""))
	return strings.Split(strings.TrimSuffix(split, "\x00"), "\x00")
}

// bindingName returns a new name, and deletes the FleetBinding of that name afterwards.
func bindingName() string {
	name := Unique("binding")
	deleteLater(name)
	return name
}

func deleteLater(binding string) {
	DeferCleanup(func() { Remove(hub, &v1alpha1.FleetBinding{ObjectMeta: Named(binding)}) })
}

var _ = Describe("grant", Ordered, func() {
	const pods = "/api/v1/pods"
	var cluster string
	BeforeAll(func() { cluster = "--cluster=" + join(m1, "--labels=env=staging") })
	entering := func(user string, path string, groups ...string) func() (testfleet.Response, error) {
		return Get(testfleet.Via(hub.Login(user, groups...), strings.TrimPrefix(cluster, "--cluster=")), path)
	}

	It("gives access for a term, and for another when the command is repeated after it", func() {
		args := []string{"grant", bindingName(), "--user=ada", cluster, "--clusterrole=admin"}
		Expect(plugin(append(args, "--for=4s")...)).To(succeed("is Ready"))
		Eventually(entering("ada", pods)).Should(Answer(http.StatusOK))
		Eventually(entering("ada", pods)).Should(Answer(http.StatusForbidden))

		Expect(plugin(args...)).To(fail("--overwrite"))
		again := decoded[v1alpha1.FleetBinding](plugin(append(args, "--for=2h", "-o=json")...))
		Expect(again.Spec.ExpiresAt.Time).To(BeTemporally("~", time.Now().Add(2*time.Hour), time.Minute))
		Eventually(entering("ada", pods)).Should(Answer(http.StatusOK))
	})

	It("prints, with no hub, a manifest that gives just what the flags say", func() {
		const group = "cn=dev: #1,ou=é"
		name := bindingName()
		manifest := run("grant", name, "--group="+group, "-l=env=staging,tier!=gold", "--clusterrole=view", "-n=default", "--dry-run", "-o=yaml", "--kubeconfig=absent")
		Expect(manifest).To(succeed("operator: NotIn"))
		Expect(manifest.Out).NotTo(MatchRegexp("status|creationTimestamp"))
		Must(hub.Kubectl(ctx, manifest.Out, "apply", "-f", "-"))
		Eventually(entering("bo", "/api/v1/namespaces/default/pods", group)).Should(Answer(http.StatusOK))
		Expect(entering("bo", pods, group)()).To(Answer(http.StatusForbidden))
	})

	It("replaces a FleetBinding only with --overwrite", func() {
		name := bindingName()
		for range 2 {
			Expect(plugin("grant", name, "--user=cy", cluster, "--clusterrole=view")).To(succeed("is Ready"))
		}
		Expect(plugin("grant", name, "--user=cy", cluster, "--clusterrole=view", "--for=1h")).To(fail("only in its expiry, which is never", "--overwrite"))
		other := []string{"grant", name, "--user=di", cluster, "--clusterrole=view"}
		Expect(plugin(other...)).To(fail("says something else", "--overwrite"))
		Expect(plugin(append(other, "--overwrite", "--dry-run=server")...)).To(succeed("dry run"))
		Eventually(entering("cy", pods)).Should(Answer(http.StatusOK))
		Expect(plugin(append(other, "--overwrite")...)).To(succeed("is Ready"))
		Eventually(entering("di", pods)).Should(Answer(http.StatusOK))
		Expect(entering("cy", pods)()).To(Answer(http.StatusForbidden))
	})

	It("says so when the binding cannot apply", func() {
		Expect(plugin("grant", bindingName(), "--user=ed", cluster, "--cluster=mistyped", "--clusterrole=veiw")).To(fail("mistyped", "veiw", "kubectl delete fleetbinding"))
		Expect(plugin("grant", bindingName(), "--user=ed", "--cluster=mistyped", "--clusterrole=view")).To(fail("in no cluster", "mistyped"))
	})

	It("leaves the hub out of a wide grant, and says so", func() {
		self := join(hub)
		args := []string{"grant", bindingName(), "--user=flo", "--all-clusters", "--clusterrole=edit"}
		tokens := Get(testfleet.Via(hub.Login("flo"), self), "/api/v1/namespaces/fleetauth-members/secrets")
		Expect(plugin(args...)).To(And(succeed("1 of 1", "leaves out the hub, "+self), HaveField("Err", ContainSubstring("--include-hub"))))
		Eventually(entering("flo", pods)).Should(Answer(http.StatusOK))
		Expect(tokens()).To(Answer(http.StatusForbidden, "has no grant"))
		Expect(plugin("who-can", self)).To(succeed("Nobody may enter"))
		Expect(plugin(append(args, "--include-hub", "--overwrite")...)).To(succeed("2 of 2 clusters."))
		Eventually(tokens).Should(Answer(http.StatusOK))
	})

	It("is what join prints to get access, and that works for any name", func() {
		const user = `o'neil "$HOME" x`
		Bind(hub, "cluster-admin", rbacv1.Subject{Kind: rbacv1.UserKind, Name: user})
		joined := plugin("join", strings.TrimPrefix(cluster, "--cluster="), adminOf(m1), as(hub.Login(user)))
		command := words(regexp.MustCompile(`kubectl fleetauth grant .*`).FindString(joined.Out))
		deleteLater(command[3])
		Expect(plugin(command[2:]...)).To(succeed("is Ready"))
		Eventually(entering(user, pods)).Should(Answer(http.StatusOK))
	})
})
