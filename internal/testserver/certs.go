package testserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certs is a throw-away authority and one certificate signed by it, good for
// a server on loopback and for a client. The files are PEM.
type Certs struct {
	CAFile, CertFile, KeyFile string

	roots *x509.CertPool
	leaf  tls.Certificate
}

// NewCerts makes an authority that no running server knows.
func NewCerts(tb testing.TB) *Certs {
	tb.Helper()
	check := func(err error) {
		tb.Helper()
		if err != nil {
			tb.Fatalf("making certificates: %v", err)
		}
	}
	dir := tb.TempDir()
	write := func(name, kind string, der []byte) string {
		path := filepath.Join(dir, name)
		check(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	issue := func(cert, issuer *x509.Certificate, issuerKey *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		check(err)
		if issuer == nil {
			issuer, issuerKey = cert, key
		}
		cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, cert, issuer, &key.PublicKey, issuerKey)
		check(err)
		cert, err = x509.ParseCertificate(der)
		check(err)
		return cert, key
	}

	ca, caKey := issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "Sluice test authority"},
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}, nil, nil)
	leaf, key := issue(&x509.Certificate{
		// No common name: etcd would take it for a user.
		Subject:     pkix.Name{Organization: []string{"Sluice tests"}},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
	}, ca, caKey)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(err)

	c := &Certs{
		CAFile:   write("ca.pem", "CERTIFICATE", ca.Raw),
		CertFile: write("cert.pem", "CERTIFICATE", leaf.Raw),
		KeyFile:  write("key.pem", "PRIVATE KEY", keyDER),
		roots:    x509.NewCertPool(),
		leaf:     tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key},
	}
	c.roots.AddCert(ca)
	return c
}

// ClientConfig trusts the authority and offers the certificate. It is nil for
// nil Certs, which most clients take to mean no TLS.
func (c *Certs) ClientConfig() *tls.Config {
	if c == nil {
		return nil
	}
	return &tls.Config{RootCAs: c.roots, Certificates: []tls.Certificate{c.leaf}, MinVersion: tls.VersionTLS12}
}

func (o options) certs(tb testing.TB) *Certs {
	tb.Helper()
	if !o.tls {
		return nil
	}
	return NewCerts(tb)
}
