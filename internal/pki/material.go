package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"time"

	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

const (
	authorityLifetime = 10 * 365 * 24 * time.Hour
	servingLifetime   = 90 * 24 * time.Hour
	// renewBefore is how long before its end a serving certificate is replaced.
	renewBefore = servingLifetime / 3
	// backdate allows for clients whose clocks are behind.
	backdate = time.Hour

	keyAuthorityKey = "ca.key"
)

// material is the content of the Secret, parsed.
type material struct {
	authority, serving tls.Certificate
}

func serviceHost(namespace string) string {
	return v1alpha1.GatewayService + "." + namespace + ".svc"
}

// parse returns the material in a Secret's data, and whether it can be served until its renewal.
func parse(data map[string][]byte, namespace string, now time.Time) (m material, usable bool) {
	m.authority, _ = tls.X509KeyPair(data[v1alpha1.SecretKeyCACert], data[keyAuthorityKey])
	m.serving, _ = tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if m.authority.Leaf == nil || m.serving.Leaf == nil {
		return m, false
	}
	roots := x509.NewCertPool()
	roots.AddCert(m.authority.Leaf)
	_, err := m.serving.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: serviceHost(namespace), CurrentTime: now.Add(renewBefore)})
	return m, err == nil
}

// issue returns the data of a Secret with a new serving certificate. It keeps the authority while
// that lasts, so that clients which pin it go on working.
func issue(authority tls.Certificate, namespace string, now time.Time) (map[string][]byte, error) {
	var err error
	if authority.Leaf == nil || !authority.Leaf.IsCA || authority.Leaf.NotAfter.Before(now.Add(servingLifetime)) {
		authority, err = sign(&x509.Certificate{
			Subject: pkix.Name{CommonName: "fleetauth gateway CA"}, NotBefore: now.Add(-backdate), NotAfter: now.Add(authorityLifetime),
			IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
		}, nil)
		if err != nil {
			return nil, err
		}
	}
	host := serviceHost(namespace)
	serving, err := sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: v1alpha1.GatewayService}, NotBefore: now.Add(-backdate), NotAfter: now.Add(servingLifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames: []string{host, host + ".cluster.local", "localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}, &authority)
	if err != nil {
		return nil, err
	}
	data := map[string][]byte{}
	encode := func(pair tls.Certificate, certKey, keyKey string) error {
		var certErr, keyErr error
		data[certKey], certErr = certutil.EncodeCertificates(pair.Leaf)
		data[keyKey], keyErr = keyutil.MarshalPrivateKeyToPEM(pair.PrivateKey)
		return errors.Join(certErr, keyErr)
	}
	return data, errors.Join(encode(authority, v1alpha1.SecretKeyCACert, keyAuthorityKey), encode(serving, corev1.TLSCertKey, corev1.TLSPrivateKeyKey))
}

// sign makes a key and its certificate, which signs itself if there is no issuer.
func sign(template *x509.Certificate, issuer *tls.Certificate) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
