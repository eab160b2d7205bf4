package kind

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

const pod = "workload"

// startWorkload runs the workload's pod in a new namespace, which it returns.
func startWorkload(cluster *testfleet.Cluster) string {
	GinkgoHelper()
	namespace := Namespace(cluster, nil).Name
	Eventually(Exists(cluster, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "default"}})).Should(BeTrue())
	Create(cluster, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: pod}, Spec: corev1.PodSpec{
		Containers: []corev1.Container{{
			Name: pod, Image: workloadImage, ImagePullPolicy: corev1.PullNever,
			VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}},
			StartupProbe: &corev1.Probe{PeriodSeconds: 1, FailureThreshold: 120, ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(8080)}}},
		}},
		Volumes: []corev1.Volume{{Name: "data"}},
	}})
	Must(cluster.Kubectl(ctx, "", "wait", "pod/"+pod, "--namespace="+namespace, "--for=condition=Ready", untilPodTimeout))
	return namespace
}

// deployment is one of fleetauth's two, each of which has two replicas.
type deployment struct {
	cluster         *testfleet.Cluster
	namespace, name string
}

func (d deployment) pods() ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := d.cluster.List(ctx, &pods, client.InNamespace(d.namespace), client.MatchingLabels{"app.kubernetes.io/name": d.name})
	return pods.Items, err
}

func (d deployment) rollout(args ...string) {
	GinkgoHelper()
	Must(d.cluster.Kubectl(ctx, "", append([]string{"rollout", "--namespace=" + d.namespace}, append(args, "deployment/"+d.name)...)...))
}

// replacePods makes a change, and waits until two new replicas are ready and the old ones have exited.
func (d deployment) replacePods(change func()) {
	GinkgoHelper()
	old := Must(d.pods())
	Expect(old).To(HaveLen(2))
	change()
	d.rollout("status", untilPodTimeout)
	Eventually(d.pods).WithTimeout(podTimeout).Should(And(HaveLen(2), HaveEach(HaveField("Name", Not(BeElementOf(old[0].Name, old[1].Name))))))
	// These times place any request that failed meanwhile.
	GinkgoWriter.Println(Must(d.cluster.Kubectl(ctx, "", "get", "events", "--namespace="+d.namespace, "--field-selector=involvedObject.kind=Pod",
		"--output=custom-columns=TIME:.lastTimestamp,POD:.involvedObject.name,REASON:.reason")))
}

func (d deployment) restart() {
	GinkgoHelper()
	d.replacePods(func() { d.rollout("restart") })
}
