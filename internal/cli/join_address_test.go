package cli_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
	clientauthv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

func crlf(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")) }

// handWritten saves a kubeconfig for m1 with CRLF, beside files that it may name.
func handWritten(cluster, user string) string {
	path := save("kubeconfig", crlf(fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: m
contexts: [{name: m, context: {cluster: m, user: m}}]
clusters: [{name: m, cluster: {server: %q, %s}}]
users: [{name: m, user: {%s}}]
`, m1.Config.Host, cluster, user)))
	credential := clientauthv1.ExecCredential{Status: &clientauthv1.ExecCredentialStatus{
		ClientCertificateData: string(m1.Config.CertData), ClientKeyData: string(m1.Config.KeyData),
	}}
	credential.APIVersion, credential.Kind = clientauthv1.SchemeGroupVersion.String(), "ExecCredential"
	for name, content := range map[string][]byte{
		"ca.crt": crlf(m1.Authority.PEM), "tls.crt": m1.Config.CertData, "tls.key": m1.Config.KeyData,
		"login": fmt.Appendf(nil, "#!/bin/sh\ncat <<'END'\n%s\nEND\n", Must(json.Marshal(credential))),
	} {
		Expect(os.WriteFile(filepath.Join(filepath.Dir(path), name), content, 0o700)).To(Succeed()) //nolint:gosec // One is a program.
	}
	return "--cluster-kubeconfig=" + path
}

// tunnelTo returns the URL of an HTTP proxy that leads to one server, whatever it is asked for.
func tunnelTo(server *testfleet.Server) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		far, err := new(net.Dialer).DialContext(r.Context(), "tcp", testfleet.Loopback(server.Port))
		if err != nil {
			return
		}
		defer far.Close()
		near, _, _ := http.NewResponseController(w).Hijack()
		defer near.Close()
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, near) }()
		_, _ = io.Copy(near, far)
	}))
	DeferCleanup(proxy.Close)
	return proxy.URL
}

var _ = Describe("the way to a member", func() {
	const certificateFiles = "client-certificate: tls.crt, client-key: tls.key"
	var name string
	BeforeEach(func() {
		name = Unique("m1")
		unjoinLater(name, m1)
	})

	DescribeTable("may be any kubeconfig that kubectl takes", func(user string) {
		Expect(plugin("join", name, handWritten("certificate-authority: ca.crt", user))).To(succeed("is Ready"))
		Expect(secretsOf(name)[0].Data).To(HaveKeyWithValue("caBundle", m1.Authority.PEM))
	},
		Entry("with CRLF and relative paths", certificateFiles),
		Entry("with an exec plugin", "exec: {apiVersion: client.authentication.k8s.io/v1, command: ./login, interactiveMode: Never}"),
	)

	It("needs --ca-file if the kubeconfig skips verification, and then verifies", func() {
		insecure := handWritten("insecure-skip-tls-verify: true", certificateFiles)
		expectNoWrite(func() {
			Expect(plugin("join", name, insecure)).To(fail("skips TLS verification", "--ca-file"))
			Expect(plugin("join", name, insecure, "--ca-file="+save("ca.crt", m2.Authority.PEM))).To(fail("x509", "--ca-file"))
		})
		withKey := crlf(slices.Concat(m1.Authority.PEM, m1.Config.KeyData))
		utf16 := Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(withKey))
		Expect(plugin("join", name, insecure, "--ca-file="+save("ca.crt", utf16))).To(succeed("is Ready"))
		Expect(secretsOf(name)[0].Data).To(HaveKeyWithValue("caBundle", m1.Authority.PEM))
	})

	It("names the flag to give when the hub cannot use it, and works with that flag", func() {
		closed := "--endpoint=https://" + testfleet.Loopback(testfleet.FreePort())
		Expect(plugin("join", name, adminOf(m1), closed, "--timeout=2s")).To(fail("Unreachable", "--endpoint", "--proxy-url"))
		Expect(plugin("join", name, adminOf(m1), "--proxy-url="+tunnelTo(m1), "--tls-server-name=wrong.invalid", "--timeout=2s")).
			To(fail("UntrustedCertificate", "--tls-server-name", "--ca-file"))
		Expect(plugin("join", name, adminOf(m1), "--tls-server-name=localhost")).To(succeed("is Ready"))
		expectOpen(name)
	})

	It("may lead to a member that was rebuilt at the same address", func() {
		relay, endpoint := relayTo(m2)
		Expect(plugin("join", name, adminAt(m2, endpoint))).To(succeed("is Ready"))
		relay.Retarget(testfleet.Loopback(m1.Port))
		// A new spec makes the operator connect anew, which spares waiting for its probes.
		Expect(hub.Merge(ctx, clusterNamed(name), `{"spec": {"tlsServerName": "localhost"}}`)).To(Succeed())
		Eventually(Condition(hub, clusterNamed(name), v1alpha1.ConditionReady)).Should(Failing(v1alpha1.ReasonUntrustedCertificate))

		Expect(plugin("join", name, adminOf(m1), "--endpoint="+endpoint)).To(fail("taken by another member", "--take-over"))
		Expect(plugin("join", name, adminAt(m1, endpoint))).To(succeed("is Ready"))
		Expect(plugin("unjoin", name, adminOf(m2))).To(succeed("is cleared", "stays"))
		Expect(traces(m2)).To(BeEmpty())
		expectOpen(name)
	})
})
