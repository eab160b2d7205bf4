package cli_test

import (
	"runtime"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/cli"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
	"github.com/fleetauth/fleetauth/internal/version"
)

var _ = Describe("the command line", Label("unit"), func() {
	const viewer = "grant x --user=u --cluster=c --clusterrole=view "
	DescribeTable("exits with 2 and names the mistake", func(line, mistake string) {
		Expect(run(strings.Fields(line)...)).To(misuse(mistake, "--help"))
	},
		func(line, _ string) string { return line },
		Entry(nil, "jion", "join"),
		Entry(nil, "join", "one name"),
		Entry(nil, "join x", "--cluster-kubeconfig"),
		Entry(nil, "join Prod", "lower-case"),
		Entry(nil, "join "+strings.Repeat("a", 64), "at most 63"),
		Entry(nil, "join x --cluster-namespace=a.b", "--cluster-namespace"),
		Entry(nil, "join x --token-lifetime=1m", "at least 10m"),
		Entry(nil, "join x --endpoint=member:6443", "https URL"),
		Entry(nil, "join x --proxy-url=http://me:secret@proxy", "password"),
		Entry(nil, "join x --labels=a=b!", "--labels"),
		Entry(nil, "join x --timeout=0", "above zero"),
		Entry(nil, "unjoin x", "--force"),
		Entry(nil, "who-can x -o wide", "json or yaml"),
		Entry(nil, "who-can get secrets", "say where"),
		Entry(nil, "who-can prod -n team", "a verb and a resource"),
		Entry(nil, "report", "-o html"),
		Entry(nil, "report -o csv --cluster=", "--cluster is empty"),
		Entry(nil, "lock x --reason=r", "say who"),
		Entry(nil, "lock x --user=u", "say why"),
		Entry(nil, "lock x --user=u --reason=r --cluster=", "--cluster is empty"),
		Entry(nil, "lock x --user=a,b --reason=r", "one name"),
		Entry(nil, "request p --cluster=c", "say why"),
		Entry(nil, "request p --reason=r --for=0", "at least 1s"),
		Entry(nil, "request --reason=r", "name the policy"),
		Entry(nil, "deny x", "say why"),
		Entry(nil, viewer+"--for=1.5d", "14d"),
		Entry(nil, "doctor --component=a/b", "--cluster"),
		Entry(nil, "doctor --cluster=c --component=b", "NAMESPACE/NAME"),
		Entry(nil, "kubeconfig --merge --as=u", "--as"),
		Entry(nil, "grant x --cluster=c --clusterrole=view", "say who"),
		Entry(nil, "grant x --user=u --clusterrole=view", "say where"),
		Entry(nil, "grant x --user=u --cluster=c", "say what"),
		Entry(nil, viewer+"--all-clusters", "exactly one"),
		Entry(nil, viewer+"--namespace=", "--namespace is empty"),
		Entry(nil, viewer+"--namespace-selector=", "--namespace-selector is empty"),
		Entry(nil, viewer+"--namespace-selector=a=(", "--namespace-selector"),
		Entry(nil, viewer+"--namespace-selector=a=b,a==c", "a= twice"),
		Entry(nil, viewer+"--namespace-selector=a=", "empty value"),
		Entry(nil, "grant x --user=u --clusterrole=view -l env=staging,env=prod", "env= twice"),
		Entry(nil, viewer+"--until=", "--until is empty"),
		Entry(nil, viewer+"--until=2030-01-31", "RFC 3339"),
		Entry(nil, viewer+"--for=0", "not in the future"),
		Entry(nil, viewer+"--role=r", "--namespace"),
		Entry(nil, viewer+"--preset=admin", "auth-delegator"),
		Entry(nil, viewer+"--group=system:masters", "--subjects-from=Member"),
	)

	It("refuses a selector with an empty set", func() {
		Expect(run("grant", "x", "--user=u", "--clusterrole=view", "-l=env notin ()")).To(misuse("empty value"))
	})

	It("has an example in the help of every command", func() {
		for command := range strings.FieldsSeq("join unjoin rotate grant kubeconfig who-can explain doctor version lock unlock request requests approve deny revoke access report") {
			Expect(run(command, "--help")).To(succeed("Examples:\n", "  kubectl fleetauth "+command))
		}
	})

	It("takes days in --for", func() {
		binding := decoded[v1alpha1.FleetBinding](run(strings.Fields(viewer + "--for=14d12h --dry-run -o=json")...))
		Expect(binding.Spec.ExpiresAt.Time).To(BeTemporally("~", time.Now().Add(348*time.Hour), time.Minute))
	})

	It("reports the build", func() {
		Expect(decoded[cli.Build](run("version", "-o=json"))).To(And(HaveField("Version", version.String()), HaveField("Go", runtime.Version())))
	})
})

var _ = Describe("completion", func() {
	It("completes each person's clusters", func() {
		first, second := join(m1), join(m2)
		Expect(run("__complete", "who-can", as(hub.Config), "")).To(succeed(first+"\n", second+"\n"))
		Grant(hub, first, testfleet.User("flo"))
		Eventually(run).WithArguments("__complete", "explain", as(hub.Login("flo")), "").Should(HaveField("Out", first+"\n:4\n"))
	})
})
