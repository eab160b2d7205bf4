package testfleet

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// Authority is a throwaway CA. Its methods panic, since they fail only if the machine's randomness does.
type Authority struct {
	PEM []byte

	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// KeyPair is a certificate and its key, as PEM.
type KeyPair struct{ Cert, Key []byte }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

// NewAuthority makes a CA.
func NewAuthority(name string) *Authority {
	a := &Authority{key: newKey()}
	a.certificate = must(certutil.NewSelfSignedCACert(certutil.Config{CommonName: name, NotBefore: time.Now().Add(-time.Hour)}, a.key))
	a.PEM = must(certutil.EncodeCertificates(a.certificate))
	return a
}

// Client issues a certificate for a user.
func (a *Authority) Client(user string, groups ...string) KeyPair {
	return a.issue(&x509.Certificate{Subject: pkix.Name{CommonName: user, Organization: groups}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
}

// Server issues a certificate for 127.0.0.1 and the given names.
func (a *Authority) Server(names ...string) KeyPair {
	return a.issue(&x509.Certificate{DNSNames: names, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}})
}

func (a *Authority) issue(template *x509.Certificate) KeyPair {
	key := newKey()
	template.NotBefore, template.NotAfter, template.KeyUsage = a.certificate.NotBefore, a.certificate.NotAfter, x509.KeyUsageDigitalSignature
	leaf := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key))))
	return KeyPair{must(certutil.EncodeCertificates(leaf)), must(keyutil.MarshalPrivateKeyToPEM(key))}
}

// TLS returns the configuration of a server that presents the pair.
func (p KeyPair) TLS() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{must(tls.X509KeyPair(p.Cert, p.Key))}}
}
