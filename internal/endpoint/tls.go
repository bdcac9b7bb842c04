package endpoint

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

// TLSFiles names the PEM files of a TLS client. All are optional.
type TLSFiles struct {
	CA        string // default: the system's roots
	Cert, Key string // the client's certificate
}

// ClientConfig loads and checks the files. The client's certificate is read
// again for each new connection, so it can be renewed in place.
//
// The configuration names no server, so each is verified under the name dialled.
func (f TLSFiles) ClientConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.CA != "" {
		pem, err := os.ReadFile(f.CA)
		if err != nil {
			return nil, fmt.Errorf("CA certificate: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("CA certificate: %s holds no PEM certificate", f.CA)
		}
	}
	if f.Cert != "" || f.Key != "" {
		if _, err := f.clientCertificate(nil); err != nil {
			return nil, err
		}
		config.GetClientCertificate = f.clientCertificate
	}
	return config, nil
}

func (f TLSFiles) clientCertificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if f.Cert == "" || f.Key == "" {
		return nil, errors.New("a client certificate needs both a certificate file and a key file")
	}
	cert, err := tls.LoadX509KeyPair(f.Cert, f.Key)
	if err != nil {
		return nil, fmt.Errorf("client certificate: %w", err)
	}
	return &cert, nil
}
