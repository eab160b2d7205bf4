package gateway_test

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

const widgets = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {
  group: example.com, scope: Namespaced, names: {plural: widgets, kind: Widget},
  versions: [{name: v1, served: true, storage: true, deprecated: true, deprecationWarning: "widgets are on their way out",
    schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer, description: "How large the widget is."}}}}}]}}`

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: default}\ndata: {key: %s}\n", name, value)
}

var _ = Describe("Through the gateway, a member behaves as it does directly", func() {
	const configMaps = "/api/v1/namespaces/default/configmaps"

	It("for apply, diff and a dry run", func() {
		name := Unique("map")
		value := func() (string, error) {
			return m1.Kubectl(ctx, "", "get", "configmap", name, "-o=jsonpath={.data.key}")
		}
		Expect(kubectl(root(), configMap(name, "one"), "apply", "-f-")).To(ContainSubstring("created"))
		Expect(kubectl(root(), configMap(name, "two"), "apply", "--dry-run=server", "-f-")).To(ContainSubstring("server dry run"))
		Expect(value()).To(Equal("one"))
		changes, err := kubectl(root(), configMap(name, "two"), "diff", "-f-")
		Expect(err).To(MatchError(ContainSubstring("exit status 1")))
		Expect(changes).To(ContainSubstring("+  key: two"))
		Must(kubectl(root(), configMap(name, "three"), "apply", "--server-side", "--force-conflicts", "-f-"))
		Expect(value()).To(Equal("three"))
		Expect(kubectl(root(), "", "delete", "configmap", name)).To(ContainSubstring("deleted"))
	})

	It("for a CRD that only the member has, and its warnings", func() {
		Must(m1.Kubectl(ctx, "---\n"+widgets, "apply", "-f-"))
		Eventually(kubectl).WithArguments(root(), "", "explain", "widgets.size").Should(ContainSubstring("How large the widget is."))
		Expect(kubectl(root(), "", "get", "widgets")).To(ContainSubstring("Warning: widgets are on their way out"))
	})

	It("for auth whoami and can-i", func() {
		Expect(kubectl(root(), "", "auth", "whoami")).To(MatchRegexp(`Username\s+root`))
		Expect(kubectl(root(), "", "auth", "can-i", "delete", "pods")).To(Equal("yes\n"))
	})

	It("for Helm", func() {
		chart, name := GinkgoT().TempDir(), Unique("release")
		Expect(os.Mkdir(filepath.Join(chart, "templates"), 0o700)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("apiVersion: v2\nname: trial\nversion: 1.0.0\n"), 0o600)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(chart, "templates", "map.yaml"), []byte(configMap(name, "helm")), 0o600)).To(Succeed())
		helm := func(args ...string) {
			cmd := exec.CommandContext(ctx, testfleet.Bin("helm"), append(args, "--wait", "--kubeconfig="+Kubeconfig(root()))...)
			cmd.Env = append(os.Environ(), "HOME="+GinkgoT().TempDir())
			Must(testfleet.Output(cmd, ""))
		}
		helm("install", name, chart)
		Expect(Get(m1.Config, configMaps+"/"+name)()).To(Answer(200))
		helm("uninstall", name)
		Expect(Get(m1.Config, configMaps+"/"+name)()).To(Answer(404))
	})

	It("for paged lists and large bodies", func() {
		namespace := Namespace(m1, nil).Name
		stored := Must(kubernetes.NewForConfig(root())).CoreV1().ConfigMaps(namespace)
		for _, name := range []string{"a", "b", "c"} {
			Must(stored.Create(ctx, &corev1.ConfigMap{ObjectMeta: Named(name), Data: map[string]string{"key": strings.Repeat(name, 900_000)}}, metav1.CreateOptions{}))
		}
		first := Must(stored.List(ctx, metav1.ListOptions{Limit: 2}))
		second := Must(stored.List(ctx, metav1.ListOptions{Limit: 2, Continue: first.Continue}))
		Expect([]int{len(first.Items), len(second.Items)}).To(Equal([]int{2, 1}))
		Expect(strings.Count(second.Items[0].Data["key"], "c")).To(Equal(900_000))

		zipped := Must(testfleet.Request(ctx, root(), http.MethodGet, "/api/v1/namespaces/"+namespace+"/configmaps", http.Header{"Accept-Encoding": {"gzip"}}, ""))
		Expect(zipped.Header.Get("Content-Encoding")).To(Equal("gzip"))
		Expect(len(Must(io.ReadAll(Must(gzip.NewReader(strings.NewReader(zipped.Body))))))).To(BeNumerically(">", 2_700_000))
	})

	DescribeTable("byte for byte", func(method, path, accept string) {
		send := func(config *rest.Config) testfleet.Response {
			response := Must(testfleet.Request(ctx, config, method, path, http.Header{"Accept": {accept}}, ""))
			response.Header = http.Header{"Content-Type": response.Header["Content-Type"]}
			return response
		}
		Expect(send(root())).To(Equal(send(m1.Login("root"))))
	},
		Entry("for protobuf", "GET", "/api/v1/namespaces/default", "application/vnd.kubernetes.protobuf"),
		Entry("for a missing object", "GET", configMaps+"/absent", "application/json"),
		Entry("for a bad query", "GET", configMaps+"?labelSelector=a+in+(%26", "application/json"),
		Entry("for a type that it does not serve", "GET", configMaps, "text/csv"),
		Entry("for HEAD", "HEAD", "/version", "*/*"),
	)

	It("for its own denial", func() {
		Grant(hub, "m1", testfleet.User("visitor"))
		Eventually(Get(into("visitor"), configMaps)).Should(HaveField("Body", Must(Get(m1.Login("visitor"), configMaps)()).Body))
	})

	It("for a client-go informer", func() {
		namespace := Namespace(m1, nil).Name
		factory := informers.NewSharedInformerFactoryWithOptions(Must(kubernetes.NewForConfig(root())), 0, informers.WithNamespace(namespace))
		seen := factory.Core().V1().ConfigMaps().Informer()
		watching, stop := context.WithCancel(ctx)
		defer stop()
		factory.Start(watching.Done())
		Eventually(seen.HasSynced).Should(BeTrue())
		object := Create(m1, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "a"}})
		Eventually(seen.GetStore().ListKeys).Should(ConsistOf(namespace + "/a"))
		Remove(m1, object)
		Eventually(seen.GetStore().ListKeys).Should(BeEmpty())
	})

	DescribeTable("for a watch and a followed log, which send headers and each event at once", func(silence time.Duration) {
		if silence > time.Minute && os.Getenv("LONG") == "" {
			Skip("run by `make test-long`")
		}
		namespace := Namespace(m1, nil).Name
		open := func(path string) *gbytes.Buffer {
			response := Must(testfleet.Send(ctx, root(), http.MethodGet, path, nil, ""))
			DeferCleanup(response.Body.Close)
			Expect(response.StatusCode).To(Equal(200))
			return gbytes.BufferReader(response.Body)
		}
		events, lines := open("/api/v1/namespaces/"+namespace+"/configmaps?watch=true"), open("/api/v1/namespaces/default/pods/shell/log?follow=true")
		shell := startShell(root(), "websocket")
		Consistently(func() bool { return events.Closed() || lines.Closed() }).WithTimeout(silence).Should(BeFalse())
		for _, name := range []string{"first", "second"} {
			Create(m1, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}})
			Eventually(events).Should(gbytes.Say(`"name":"%s"`, name))
			node.logLines <- name
			Eventually(lines).Should(gbytes.Say("%s\n", name))
			shell.echo(name)
		}
	}, Entry("after a moment", time.Second), Entry("after six minutes of silence", 6*time.Minute))
})
