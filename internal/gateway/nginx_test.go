package gateway_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

// nginxConfig keeps every default that concerns a request's headers.
const nginxConfig = `daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {
    listen %s ssl; ssl_certificate tls.pem; ssl_certificate_key tls.pem;
    location / { proxy_pass %s; proxy_http_version 1.1; proxy_buffering off; }
  }
}`

var _ = Describe("A member behind nginx", func() {
	DescribeTable("sees the person, who has a role in", func(namespaces int) {
		Needs("nginx", "nginx-light")
		dir, address, pair := GinkgoT().TempDir(), testfleet.Loopback(testfleet.FreePort()), m1.Authority.Server()
		Expect(errors.Join(
			os.WriteFile(filepath.Join(dir, "tls.pem"), append(pair.Cert, pair.Key...), 0o600),
			os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, address, m1.Config.Host), 0o600))).To(Succeed())
		DeferCleanup(Must(fleet.Run("nginx", "nginx", "-p", dir, "-c", "nginx.conf", "-e", "stderr")).Kill)
		respec(func(spec *v1alpha1.ClusterSpec) { spec.APIEndpoint = "https://" + address })

		user, longest := Unique("user"), fmt.Sprintf("%059d", 0)
		Create(hub, FleetBinding("m1", user, Role("view", append(Numbered(longest, namespaces-1), "default")...)))
		Eventually(Get(into(user), "/api/v1/namespaces/default/pods")).Should(Answer(200))
		Expect(WhoAmI(into(user))()).To(And(HaveField("Username", "fleetauth:user:"+user), HaveField("Extra", BeEmpty())))
		Expect(Can(into(user), "list", "pods", "default")()).To(BeTrue())
	}, Entry("as many namespaces as a request carries", grant.MaxNamespaceGroups), Entry("1,000 namespaces", 1000))
})
