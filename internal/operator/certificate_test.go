package operator_test

import (
	cryptorand "crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"os"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("The serving certificate", func() {
	var replicas []*testfleet.Operator
	var secret *corev1.Secret
	var allowed func() map[int]int
	BeforeEach(func() {
		replicas = []*testfleet.Operator{start("--leader-elect"), start("--leader-elect")}
		serve(replicas...)
		declare(m1, nil)
		allowed = steadyTraffic()
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.DefaultNamespace, Name: v1alpha1.GatewayTLSSecret}}
		Expect(hub.Get(ctx, client.ObjectKeyFromObject(secret), secret)).To(Succeed())
	})

	// switchedFrom waits until each replica serves a certificate other than the given one. At every
	// handshake until then, the APIService's caBundle must verify what is served.
	switchedFrom := func(old []byte) {
		GinkgoHelper()
		before := Must(certutil.ParseCertsPEM(old))[0]
		for _, replica := range replicas {
			Eventually(func() bool {
				var api apiregistrationv1.APIService
				Expect(hub.Get(ctx, client.ObjectKey{Name: v1alpha1.APIServiceName}, &api)).To(Succeed())
				Expect(api.Spec.InsecureSkipTLSVerify).To(BeFalse())
				config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: Must(certutil.NewPoolFromBytes(api.Spec.CABundle)), ServerName: "fleetauth-gateway.fleetauth-system.svc"}
				conn := Must((&tls.Dialer{Config: config}).DialContext(ctx, "tcp", testfleet.Loopback(replica.Gateway)))
				defer conn.Close()
				return conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Equal(before)
			}).Should(BeFalse())
		}
		Expect(allowed()).To(allServed())
		By("making the hub connect anew")
		service.Cut()
	}

	It("is renewed under the same CA when little of its life is left", func() {
		authority, pair := Must(tls.X509KeyPair(secret.Data["ca.crt"], secret.Data["ca.key"])), Must(tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"]))
		original, ageing := maps.Clone(secret.Data), *pair.Leaf
		ageing.NotAfter = time.Now().Add(29 * 24 * time.Hour)
		der := Must(x509.CreateCertificate(cryptorand.Reader, &ageing, authority.Leaf, ageing.PublicKey, authority.PrivateKey))
		Edit(hub, secret, func(s *corev1.Secret) {
			s.Data["tls.crt"] = Must(certutil.EncodeCertificates(Must(x509.ParseCertificate(der))))
		})

		switchedFrom(original["tls.crt"])
		Expect(hub.Get(ctx, client.ObjectKeyFromObject(secret), secret)).To(Succeed())
		Expect(Must(certutil.ParseCertsPEM(secret.Data["tls.crt"]))[0].NotAfter).To(BeTemporally("~", time.Now().Add(90*24*time.Hour), time.Hour))
		Expect(secret.Data["ca.crt"]).To(Equal(original["ca.crt"]))
	})

	It("is replaced, with its CA and with no gap, when its Secret is deleted", func() {
		old := maps.Clone(secret.Data)
		Expect(hub.Delete(ctx, secret)).To(Succeed())
		switchedFrom(old["tls.crt"])
		if os.Getenv("LONG") != "" {
			Eventually(func() (string, error) {
				var api apiregistrationv1.APIService
				err := hub.Get(ctx, client.ObjectKey{Name: v1alpha1.APIServiceName}, &api)
				return string(api.Spec.CABundle), err
			}).WithTimeout(2 * time.Minute).ShouldNot(ContainSubstring(string(old["ca.crt"])))
		}
	})
})
