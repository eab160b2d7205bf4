package kind

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"

	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

const pod = "workload"

func streamSpecs() {
	var namespace, kubeconfig string

	BeforeAll(func() {
		namespace, kubeconfig = Namespace(member, nil).Name, Kubeconfig(through(admin))
		Eventually(Exists(member, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "default"}})).Should(BeTrue())
		Create(member, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: pod}, Spec: corev1.PodSpec{
			Containers: []corev1.Container{{
				Name: pod, Image: workloadImage, ImagePullPolicy: corev1.PullNever,
				VolumeMounts:   []corev1.VolumeMount{{Name: "data", MountPath: "/data"}},
				ReadinessProbe: &corev1.Probe{PeriodSeconds: 1, ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(8080)}}},
			}},
			Volumes: []corev1.Volume{{Name: "data"}},
		}})
		Must(member.Kubectl(ctx, "", "wait", "pod/"+pod, "--namespace="+namespace, "--for=condition=Ready", "--timeout="+podTimeout.String()))
	})

	// At this verbosity kubectl logs each request, which shows the protocol that it ended up with.
	kubectl := func(webSocket bool, args ...string) *exec.Cmd {
		cmd := testfleet.KubectlCommand(ctx, kubeconfig, append([]string{"--namespace=" + namespace, "--v=6"}, args...)...)
		cmd.Env = append(cmd.Env, fmt.Sprint("KUBECTL_REMOTE_COMMAND_WEBSOCKETS=", webSocket), fmt.Sprint("KUBECTL_PORT_FORWARD_WEBSOCKETS=", webSocket))
		return cmd
	}

	It("follows its log", func() {
		logs := start(kubectl(true, "logs", "--follow", pod))
		Eventually(logs).Should(gbytes.Say("starting"))
		for _, path := range []string{"/first", "/second"} {
			Expect(Get(member.Config, "/api/v1/namespaces/"+namespace+"/pods/"+pod+":8080/proxy"+path)()).To(Answer(http.StatusOK))
			Eventually(logs).Should(gbytes.Say("served " + path))
		}
		Expect(logs).NotTo(gexec.Exit())
	})

	DescribeTableSubtree("over",
		func(webSocket bool) {
			It("runs a command, with its three streams and its exit code", func() {
				input, cmd := noise(), kubectl(webSocket, "exec", "--stdin", pod, "--", "relay", "7")
				cmd.Stdin = bytes.NewReader(input)
				session := start(cmd)
				Eventually(session).Should(gexec.Exit(7))
				Expect(sha256.Sum256(session.Out.Contents())).To(Equal(sha256.Sum256(input)))
				Expect(string(session.Err.Contents())).To(ContainSubstring("relayed %d bytes", len(input)))
				expectProtocol(session, "exec", webSocket)
			})

			It("copies a file in and out", func() {
				content, dir, remote := noise(), GinkgoT().TempDir(), pod+":/data/"+Unique("file")
				sent, received := filepath.Join(dir, "sent"), filepath.Join(dir, "received")
				Expect(os.WriteFile(sent, content, 0o600)).To(Succeed())
				for _, ends := range [][2]string{{sent, remote}, {remote, received}} {
					session := start(kubectl(webSocket, "cp", ends[0], ends[1]))
					Eventually(session).Should(gexec.Exit(0))
					expectProtocol(session, "exec", webSocket)
				}
				Expect(sha256.Sum256(Must(os.ReadFile(received)))).To(Equal(sha256.Sum256(content)))
			})

			It("forwards a port", func() {
				port := testfleet.FreePort()
				session := start(kubectl(webSocket, "port-forward", "--address=127.0.0.1", pod, fmt.Sprint(port, ":8080")))
				Eventually(session).Should(gbytes.Say("Forwarding from"))
				for _, path := range []string{"/one", "/two"} {
					Expect(Get(&rest.Config{Host: "http://" + testfleet.Loopback(port)}, path)()).To(Answer(http.StatusOK, "served "+path))
				}
				expectProtocol(session, "portforward", webSocket)
			})
		},
		Entry("WebSocket", true),
		Entry("SPDY", false),
	)
}

func start(cmd *exec.Cmd) *gexec.Session {
	GinkgoHelper()
	session := Must(gexec.Start(cmd, nil, GinkgoWriter))
	DeferCleanup(func() { session.Kill().Wait() })
	return session
}

// expectProtocol catches kubectl's silent fallback to SPDY, which upgrades a POST where WebSocket upgrades a GET.
func expectProtocol(session *gexec.Session, subresource string, webSocket bool) {
	GinkgoHelper()
	used, unused := http.MethodPost, http.MethodGet
	if webSocket {
		used, unused = unused, used
	}
	const request = `verb="%s" url="[^"]*/proxy/api/v1/[^"]*/%s[?"]`
	Expect(string(session.Err.Contents())).To(And(MatchRegexp(request, used, subresource), Not(MatchRegexp(request, unused, subresource))))
}

// noise returns more bytes than any buffer on the way holds.
func noise() []byte {
	content := make([]byte, 4<<20)
	Must(rand.Read(content))
	return content
}
