package cli_test

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("join refuses, before it writes anything,", func() {
	It("a member under a second name, and another member under a taken name", func() {
		name := join(m1)
		expectNoWrite(func() {
			for _, flag := range []string{"--take-over=false", "--take-over"} {
				Expect(plugin("join", "second", adminOf(m1), flag)).To(fail("already the Cluster", name))
				Expect(plugin("join", name, adminOf(m2), flag)).To(fail("taken by another member"))
				Expect(plugin("join", name, adminOf(m2), "--endpoint="+m1.Config.Host, flag)).To(fail("taken by another member"))
			}
			Expect(plugin("join", name, adminOf(m1), "--cluster-namespace=elsewhere")).To(fail("unjoin it first"))
		})
	})

	It("a name whose Secret is another Cluster's or somebody's own", func() {
		name := join(m1)
		theirs := Create(hub, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.DefaultJoinNamespace, Name: "theirs-impersonator"}})
		expectNoWrite(func() {
			Expect(plugin("join", name+"-impersonator", adminOf(m2))).To(fail("never overwritten"))
			Expect(plugin("join", "theirs", adminOf(m2))).To(fail("never overwritten"))
			Expect(plugin("unjoin", name+"-impersonator", "--force")).To(succeed())
			Expect(plugin("unjoin", "theirs", "--force")).To(succeed())
		})
		Expect(Exists(hub, theirs)()).To(BeTrue())
	})

	It("a Cluster that was declared without it", func() {
		name := onboard(m1).Cluster.Name
		expectNoWrite(func() {
			Expect(plugin("join", name, adminOf(m1))).To(fail("never overwritten"))
			Expect(plugin("rotate", name, adminOf(m1))).To(fail("never overwritten"))
			Expect(plugin("join", "second", adminOf(m1))).To(fail("already the Cluster", name))
		})
	})

	It("a connection over which tokens would go unverified", func() {
		name, file := join(m1), Must(clientcmd.LoadFromFile(hub.Kubeconfig))
		for _, entry := range file.Clusters {
			entry.InsecureSkipTLSVerify, entry.CertificateAuthorityData = true, nil
		}
		insecure := "--kubeconfig=" + save("insecure", Must(clientcmd.Write(*file)))
		expectNoWrite(func() {
			for _, command := range []string{"join", "rotate"} {
				Expect(plugin(command, name, adminOf(m1), insecure)).To(fail("--certificate-authority"))
				Expect(plugin(command, name, adminOf(m1), "--server=http://"+testfleet.Loopback(hub.Port))).To(fail("without TLS", "--server"))
				Expect(plugin(command, name, adminAt(m1, "http://"+testfleet.Loopback(m1.Port)))).To(fail("without TLS", "--cluster-kubeconfig"))
			}
			Expect(plugin("join", name, adminOf(m1), insecure, "--certificate-authority="+save("ca", hub.Authority.PEM), "--dry-run")).To(succeed())
		})
	})

	It("accounts that it did not make, and a manager that it cannot revoke", func() {
		name := Unique("m1")
		o := prepare(m1)
		expectNoWrite(func() {
			Expect(plugin("join", name, adminOf(m1))).To(fail("did not make the accounts", "--take-over"))
			Expect(plugin("join", name, adminOf(m1), "--take-over", "--dry-run")).To(succeed("revoke"))
		})
		Remove(m1, &rbacv1.ClusterRoleBinding{ObjectMeta: Named(v1alpha1.ManagerName)})
		Expect(plugin("join", name, adminOf(m1), "--cluster-namespace="+o.Manager.Namespace)).To(fail("did not make the accounts"))
		renamed := Bind(m1, v1alpha1.ManagerName, testfleet.Account(o.Manager.Namespace, v1alpha1.ManagerName))
		Expect(plugin("join", name, adminOf(m1), "--take-over")).To(fail(renamed.Name, "would not revoke"))
		Eventually(Get(bearing(m1, o.Manager), "/api/v1/namespaces")).Should(Answer(http.StatusOK))
	})

	It("input that cannot work", func() {
		expectNoWrite(func() {
			Expect(plugin("join", "x", adminOf(m1), "--endpoint=https://127.0.0.1:1?query")).To(fail("--endpoint", "https URL"))
			Expect(plugin("join", "x", adminOf(m1), "--proxy-url=ftp://127.0.0.1:1")).To(fail("--proxy-url", "socks5"))
			Expect(plugin("join", "x", adminOf(m1), "--ca-file="+save("ca", []byte("text")))).To(fail("--ca-file", "PEM"))
			Expect(plugin("join", "x", adminOf(m1), "--cluster-context=absent")).To(fail("absent", "--cluster-context"))
			dangling := save("dangling", []byte("{current-context: a, contexts: [{name: a, context: {cluster: b}}]}"))
			Expect(plugin("join", "x", "--cluster-kubeconfig="+dangling)).To(fail(`the context "a" names no cluster`))
			Expect(plugin("join", "x", "--cluster-kubeconfig="+save("empty", nil))).To(fail("no current-context"))
			Expect(plugin("join", "x", "--cluster-kubeconfig="+Kubeconfig(testfleet.Via(hub.Config, "x")))).To(fail("through the gateway"))
			Expect(plugin("join", "x", "--cluster-kubeconfig="+Kubeconfig(m1.Login("nobody")))).To(fail("forbidden", "an admin's"))
			Expect(plugin("join", "x", adminOf(m1), as(hub.Login("nobody")))).To(fail("forbidden", "admin of the hub"))
			Expect(plugin("join", "x", adminOf(hub), as(m1.Config))).To(fail("not installed", "--context"))
		})
	})
})
