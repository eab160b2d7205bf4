package install

import (
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

// objects indexes a stream of manifests by Kind/namespace/name.
func objects(manifests string) map[string]map[string]any {
	GinkgoHelper()
	found := map[string]map[string]any{}
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests))
	for {
		var object unstructured.Unstructured
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return found
		}
		Expect(err).NotTo(HaveOccurred())
		key := path.Join(object.GetKind(), object.GetNamespace(), object.GetName())
		Expect(found).NotTo(HaveKey(key))
		found[key] = object.Object
	}
}

var _ = Describe("The chart", func() {
	DescribeTable("renders what kustomize does, but for the namespace and what protects an uninstall",
		func(namespace string, kustomization func() string) {
			want := objects(Must(kubectl("kustomize", kustomization())))
			got := objects(Must(helm("template", "fleetauth", chartDir, "--namespace="+namespace, "--no-hooks")))
			Expect(got).To(HaveKey("RoleBinding/kube-system/fleetauth-auth-reader"))
			Expect(got).To(HaveKey("Deployment/" + namespace + "/fleetauth"))

			delete(want, "Namespace/"+namespace)
			delete(got, "ValidatingAdmissionPolicy/fleetauth-uninstall-guard")
			delete(got, "ValidatingAdmissionPolicyBinding/fleetauth-uninstall-guard")
			for key, object := range want {
				if strings.HasPrefix(key, "CustomResourceDefinition/") {
					Expect(unstructured.SetNestedField(object, "keep", "metadata", "annotations", "helm.sh/resource-policy")).To(Succeed())
				}
			}
			Expect(got).To(BeComparableTo(want), "run `make generate`, and keep the chart's own templates like config/manager")
		},
		Entry("in the default namespace", v1alpha1.DefaultNamespace, func() string { return filepath.Join(configDir, "default") }),
		Entry("in another namespace", "platform", func() string { return overlay("platform") }),
	)

	It("exposes host names as the kustomize component does", func() {
		dir := GinkgoT().TempDir()
		Expect(os.CopyFS(dir+"/config", os.DirFS(configDir))).To(Succeed())
		Expect(os.WriteFile(dir+"/kustomization.yaml", []byte(`{resources: [config/default], components: [config/domain], configMapGenerator: [
			{name: fleetauth-domain, namespace: fleetauth-system, literals: [GATEWAY_DOMAIN=fleet.example.com, GATEWAY_TLS_SECRET=fleet-tls]}]}`), 0o600)).To(Succeed())
		want := objects(Must(kubectl("kustomize", dir)))
		got := objects(Must(helm("template", chartDir, "--namespace=fleetauth-system", "--set=gateway.domain=fleet.example.com,gateway.tlsSecret=fleet-tls,gateway.inClusterDomain=cluster.local")))
		const service = "Service/fleetauth-system/fleetauth-domain"
		Expect(got).To(HaveKeyWithValue(service, BeComparableTo(want[service])))

		// The kubelet puts the ConfigMap's values into the arguments.
		container := func(from map[string]map[string]any) corev1.Container {
			var deployment appsv1.Deployment
			Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(from["Deployment/fleetauth-system/fleetauth"], &deployment)).To(Succeed())
			return deployment.Spec.Template.Spec.Containers[0]
		}
		args := strings.Join(container(want).Args, " ")
		for _, source := range slices.Backward(container(want).EnvFrom) {
			values, _, _ := unstructured.NestedStringMap(want["ConfigMap/fleetauth-system/"+source.ConfigMapRef.Name], "data")
			for key, value := range values {
				args = strings.ReplaceAll(args, "$("+key+")", value)
			}
		}
		Expect(strings.Fields(args)).To(Equal(container(got).Args))
	})

	It("passes helm lint", func() {
		Expect(helm("lint", "--strict", chartDir)).To(ContainSubstring("0 chart(s) failed"))
	})

	It("puts each value into the Deployment", func() {
		var deployment appsv1.Deployment
		manifest := Must(helm("template", chartDir, "--show-only=templates/deployment.yaml", "--values=testdata/values.yaml"))
		Expect(yaml.UnmarshalStrict([]byte(manifest), &deployment)).To(Succeed())

		pod := deployment.Spec.Template
		Expect(deployment.Spec.Replicas).To(HaveValue(BeEquivalentTo(3)))
		Expect(pod.Annotations).To(Equal(map[string]string{"example.com/team": "platform"}))
		Expect(pod.Spec).To(And(
			HaveField("ImagePullSecrets", ConsistOf(corev1.LocalObjectReference{Name: "registry-login"})),
			HaveField("PriorityClassName", "system-cluster-critical"),
			HaveField("NodeSelector", Equal(map[string]string{"kubernetes.io/os": "linux", "example.com/pool": "system"})),
			HaveField("Tolerations", ConsistOf(HaveField("Key", "dedicated"))),
			HaveField("Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution", HaveLen(1)),
		))
		Expect(pod.Spec.Containers).To(ConsistOf(And(
			HaveField("Image", "registry.example.com:5000/fleetauth:v1"),
			HaveField("Args", ContainElements("--leader-elect", "--max-stream-age=1h")),
		)))
		Expect(pod.Spec.Containers[0].Resources.Limits.Memory().String()).To(Equal("1Gi"))
	})

	DescribeTable("refuses host names and flags that cannot work, and says why",
		func(settings, text string) {
			_, err := helm("template", chartDir, "--set="+settings)
			Expect(err).To(MatchError(ContainSubstring(text)))
		},
		Entry(nil, "gateway.domain=*.example.com", "with no *"),
		Entry(nil, "gateway.domain=https://example.com", "no https://"),
		Entry(nil, "gateway.domain=a..b", "must be a DNS name"),
		Entry(nil, "gateway.domain=example.com:99999", "must be a DNS name"),
		Entry(nil, "gateway.domain=example.com,gateway.service.type=ClusterIP,gateway.service.nodePort=30443", "needs the type NodePort"),
		Entry(nil, "gateway.domain=example.com,gateway.service.type=NodePort,gateway.service.loadBalancerSourceRanges={10.0.0.0/8}", "needs the type LoadBalancer"),
		Entry(nil, "gateway.tlsSecret=tls", "needs gateway.domain"),
		Entry(nil, "extraArgs={--leader-elect=false}", "cannot have --leader-elect=false: the chart sets that"),
		Entry(nil, "extraArgs={--max-stream-age=1h,--gateway-bind-address=:1}", "cannot have --gateway-bind-address"),
	)

	DescribeTable("refuses a bad value, and names it",
		func(setting, name string) {
			_, err := helm("template", chartDir, "--set-json="+setting)
			Expect(err).To(MatchError(And(ContainSubstring("schema"), ContainSubstring(name))))
		},
		Entry("no replica", `replicas=0`, "/replicas"),
		Entry("a word for a number", `replicas="two"`, "/replicas"),
		Entry("a misspelt key", `replicaCount=3`, "replicaCount"),
		Entry("an empty image", `image=""`, "/image"),
		Entry("a pull secret that is only a name", `imagePullSecrets=["login"]`, "/imagePullSecrets/0"),
		Entry("a quantity that is none", `resources.limits.memory="1 GB"`, "/resources/limits/memory"),
		Entry("an argument that is no flag", `extraArgs=["verbose"]`, "/extraArgs/0"),
		Entry("an empty label", `gateway.inClusterDomain="cluster..local"`, "/gateway/inClusterDomain"),
	)
})
