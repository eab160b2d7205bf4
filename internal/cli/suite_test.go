package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/cli"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

// Each spec joins what it needs. The second member is also the second hub of the specs that need one.
var (
	fleet       *testfleet.Fleet
	hub, m1, m2 *testfleet.Server
	running     *Operator
	issuer      *oidcIssuer
	ctx         = context.Background()
)

func TestCLI(t *testing.T) { Run(t, "cli") }

var _ = BeforeSuite(func() {
	if GinkgoLabelFilter() == "unit" {
		return
	}
	issuer = startIssuer()
	fleet = StartFleet(testfleet.ServerOptions{Name: "hub", Flags: issuer.flags()}, testfleet.ServerOptions{Name: "m1"}, testfleet.ServerOptions{Name: "m2"})
	hub, m1, m2 = fleet.Hub, fleet.Members[0], fleet.Members[1]
	running = StartOperator(fleet, nil)
	DeferCleanup(func() { running.Stop() })
})

type result struct {
	Code     int
	Out, Err string
}

// run runs the plugin, and fails if it prints a member's token, plain or in base64.
func run(args ...string) result {
	GinkgoHelper()
	var out, errOut bytes.Buffer
	code := cli.Run(ctx, args, genericiooptions.IOStreams{In: strings.NewReader(""), Out: &out, ErrOut: &errOut})
	GinkgoWriter.Printf("$ kubectl fleetauth %s\n%s%s", strings.Join(args, " "), &errOut, &out)
	Expect(out.String() + errOut.String()).NotTo(MatchRegexp("eyJhbGci|ZXlKaGJHY2"))
	return result{code, out.String(), errOut.String()}
}

// plugin runs as the hub's admin, unless the arguments have a --kubeconfig of their own.
func plugin(args ...string) result {
	GinkgoHelper()
	return run(append([]string{"--kubeconfig=" + hub.Kubeconfig}, args...)...)
}

func as(config *rest.Config) string { return "--kubeconfig=" + Kubeconfig(config) }

func adminOf(member *testfleet.Server) string { return "--cluster-kubeconfig=" + member.Kubeconfig }

func ending(code int, stream string, texts []string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{Satisfy(func(r result) bool { return r.Code == code })}
	for _, text := range texts {
		matchers = append(matchers, HaveField(stream, ContainSubstring(text)))
	}
	return And(matchers...)
}

func succeed(texts ...string) types.GomegaMatcher { return ending(cli.ExitOK, "Out", texts) }
func sayNo(texts ...string) types.GomegaMatcher   { return ending(cli.ExitNo, "Out", texts) }
func fail(texts ...string) types.GomegaMatcher    { return ending(cli.ExitFailed, "Err", texts) }
func misuse(texts ...string) types.GomegaMatcher  { return ending(cli.ExitUsage, "Err", texts) }

func decoded[T any](r result) (value T) {
	GinkgoHelper()
	Expect(json.Unmarshal([]byte(r.Out), &value)).To(Succeed(), r.Err)
	return value
}

func unjoinLater(name string, member *testfleet.Server, flags ...string) {
	DeferCleanup(func() {
		// A join that was refused leaves the member under the name that it had.
		Expect(plugin(append([]string{"unjoin", name, adminOf(member)}, flags...)...)).To(Or(succeed(), fail("still in the fleet")))
	})
}

// join joins a member under a new name, and unjoins it afterwards.
func join(member *testfleet.Server, flags ...string) string {
	GinkgoHelper()
	name := Unique(member.Name)
	unjoinLater(name, member)
	Expect(plugin(append([]string{"join", name, adminOf(member)}, flags...)...)).To(succeed("is Ready", "kubeconfig --merge --kubeconfig="+hub.Kubeconfig))
	return name
}

func clusterNamed(name string) *v1alpha1.Cluster {
	GinkgoHelper()
	cluster := &v1alpha1.Cluster{}
	Expect(hub.Get(ctx, client.ObjectKey{Name: name}, cluster)).To(Succeed())
	return cluster
}

func secretOn(server *testfleet.Server, ref v1alpha1.SecretReference) *corev1.Secret {
	GinkgoHelper()
	secret := &corev1.Secret{}
	Expect(server.Get(ctx, ref.Key(), secret)).To(Succeed())
	return secret
}

func secretsOf(name string) []*corev1.Secret {
	GinkgoHelper()
	spec := clusterNamed(name).Spec
	return []*corev1.Secret{secretOn(hub, spec.SecretRef), secretOn(hub, spec.ImpersonatorSecretRef)}
}

func bearing(member *testfleet.Server, secret *corev1.Secret) *rest.Config {
	return member.WithToken(string(secret.Data["token"]))
}

// expectOpen checks that a new grant reaches a member, and that the gateway then lets its user in.
func expectOpen(name string) {
	GinkgoHelper()
	user := Unique("user")
	Grant(hub, name, testfleet.User(user))
	Eventually(WhoAmI(testfleet.Via(hub.Login(user), name))).Should(Seen(user))
}

// traces lists what join and the reconciler have on a server, but namespaces, each with its version.
func traces(server *testfleet.Server) (found []string) {
	GinkgoHelper()
	kinds := []metav1.TypeMeta{{APIVersion: "v1", Kind: "Secret"}, {APIVersion: "v1", Kind: "ServiceAccount"}}
	for _, kind := range grant.Kinds {
		kinds = append(kinds, metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind.String()})
	}
	for _, kind := range kinds {
		list := &metav1.PartialObjectMetadataList{TypeMeta: kind}
		Expect(server.List(ctx, list, client.HasLabels{v1alpha1.ManagedBy})).To(Succeed())
		for _, item := range list.Items {
			if by := item.Labels[v1alpha1.ManagedBy]; by == v1alpha1.ByJoin || by == v1alpha1.ByReconciler {
				found = append(found, kind.Kind+" "+item.Namespace+"/"+item.Name+" "+item.ResourceVersion)
			}
		}
	}
	return found
}

// expectNoWrite runs an action, and checks that it left all three servers as they were.
func expectNoWrite(action func()) {
	GinkgoHelper()
	snapshot := func() [][]string {
		var clusters v1alpha1.ClusterList
		Expect(hub.List(ctx, &clusters)).To(Succeed())
		var specs []string
		for _, cluster := range clusters.Items {
			specs = append(specs, fmt.Sprint(cluster.Name, cluster.Generation, cluster.Labels))
		}
		return [][]string{specs, traces(hub), traces(m1), traces(m2)}
	}
	before := snapshot()
	action()
	Expect(snapshot()).To(Equal(before))
}

// save writes a file in a new directory, and returns its path.
func save(name string, content []byte) string {
	GinkgoHelper()
	path := filepath.Join(GinkgoT().TempDir(), name)
	Expect(os.WriteFile(path, content, 0o600)).To(Succeed())
	return path
}

// relayTo returns a second way to a member, which a spec can cut, and its URL.
func relayTo(member *testfleet.Server) (*testfleet.Relay, string) {
	relay := Must(testfleet.NewRelay(ctx, 0, testfleet.Loopback(member.Port)))
	DeferCleanup(relay.Close)
	return relay, "https://" + relay.Address
}

// adminAt is adminOf for a kubeconfig with another address.
func adminAt(member *testfleet.Server, address string) string {
	config := rest.CopyConfig(member.Config)
	config.Host = address
	return "--cluster-kubeconfig=" + Kubeconfig(config)
}
