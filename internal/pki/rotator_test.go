package pki_test

import (
	"crypto/x509"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	certutil "k8s.io/client-go/util/cert"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/pki"
)

const day = 24 * time.Hour

// install is two replicas and a hub in memory, so that months pass on synctest's clock.
type install struct {
	*WithT
	t        *testing.T
	hub      client.Client
	replicas []*pki.Rotator
}

func withInstall(t *testing.T, test func(*install)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		i, scheme := &install{WithT: NewWithT(t), t: t}, runtime.NewScheme()
		i.Expect(errors.Join(corev1.AddToScheme(scheme), apiregistrationv1.AddToScheme(scheme))).To(Succeed())
		i.hub = fake.NewClientBuilder().WithScheme(scheme).WithObjects(&apiregistrationv1.APIService{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.APIServiceName}}).Build()
		for range 2 {
			replica := pki.NewRotator(i.hub, "ops")
			i.replicas = append(i.replicas, replica)
			go replica.Run(t.Context())
		}
		time.Sleep(time.Second)
		test(i)
	})
}

func secret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: v1alpha1.GatewayTLSSecret}}
}

func (i *install) bundle() []*x509.Certificate {
	var service apiregistrationv1.APIService
	i.Expect(i.hub.Get(i.t.Context(), client.ObjectKey{Name: v1alpha1.APIServiceName}, &service)).To(Succeed())
	bundle, err := certutil.ParseCertsPEM(service.Spec.CABundle)
	i.Expect(err).NotTo(HaveOccurred())
	return bundle
}

// served checks that the hub would verify every replica now, and returns the first one's certificate.
func (i *install) served() (first *x509.Certificate) {
	synctest.Wait()
	roots := x509.NewCertPool()
	for _, authority := range i.bundle() {
		roots.AddCert(authority)
	}
	for _, replica := range i.replicas {
		certificate, err := replica.Certificate(nil)
		i.Expect(err).NotTo(HaveOccurred())
		i.Expect(certificate.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "fleetauth-gateway.ops.svc"})).NotTo(BeEmpty())
		if first == nil {
			first = certificate.Leaf
		}
	}
	return first
}

func (i *install) wake() {
	for _, replica := range i.replicas {
		replica.Wake()
	}
}

func TestTheCertificateIsRenewedAMonthBeforeItsEndUnderTheSameCA(t *testing.T) {
	withInstall(t, func(i *install) {
		first, authority := i.served(), i.bundle()
		time.Sleep(60*day - time.Hour)
		i.Expect(i.served()).To(Equal(first))
		time.Sleep(3 * time.Hour)
		i.Expect(i.served().NotAfter).To(BeTemporally("~", time.Now().Add(90*day), 3*time.Hour))
		i.Expect(i.bundle()).To(Equal(authority))
	})
}

func TestANewCAIsTrustedBeforeItIsServedAndTheOldOneGoesLast(t *testing.T) {
	withInstall(t, func(i *install) {
		first, old := i.served(), i.bundle()[0]
		i.Expect(i.hub.Delete(i.t.Context(), secret())).To(Succeed())
		i.wake()
		for second := range 70 {
			served, bundle := i.served(), i.bundle()
			switch {
			case second < 5:
				i.Expect(served).To(Equal(first))
				i.Expect(bundle).To(HaveLen(2))
			case second > 6 && second < 60:
				i.Expect(served).NotTo(Equal(first))
				i.Expect(bundle).To(HaveLen(2))
			case second > 61:
				i.Expect(bundle).To(ConsistOf(Not(Equal(old))))
			}
			time.Sleep(time.Second)
		}
	})
}

func TestASpoiledSecretOrBundleIsReplaced(t *testing.T) {
	withInstall(t, func(i *install) {
		first, authority := i.served(), i.bundle()
		spoil := func(object client.Object, patch string) {
			i.Expect(i.hub.Patch(i.t.Context(), object, client.RawPatch("application/merge-patch+json", []byte(patch)))).To(Succeed())
		}
		spoil(secret(), `{"data": {"tls.key": "AAAA"}}`)
		spoil(&apiregistrationv1.APIService{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.APIServiceName}}, `{"spec": {"caBundle": "AAAA"}}`)
		i.wake()
		time.Sleep(time.Second)
		i.Expect(i.served()).NotTo(Equal(first))
		i.Expect(i.bundle()).To(Equal(authority))
	})
}
