package driver

import (
	"cmp"
	"crypto/tls"
	"errors"
	"strconv"

	"github.com/sluice/sluice/internal/endpoint"
)

// TLS says how to secure the connection to a store. Any field that is set turns TLS on.
type TLS struct {
	Enabled           bool
	CAFile            string // default: the system's roots
	CertFile, KeyFile string // the client's certificate
	ServerName        string // default: the host's name
}

// WithTLSParams returns params and those that [Address.TLS] reads, for [Opener.Params].
func WithTLSParams(params ...string) []string {
	return append([]string{"tls", "tls-ca", "tls-cert", "tls-key", "tls-server-name"}, params...)
}

// TLS returns the URL's TLS settings. What the URL leaves out is taken from
// defaults, which a driver fills from its store's environment variables.
func (a Address) TLS(defaults TLS) (TLS, error) {
	t := TLS{
		Enabled:    defaults.Enabled,
		CAFile:     a.Params["tls-ca"],
		CertFile:   a.Params["tls-cert"],
		KeyFile:    a.Params["tls-key"],
		ServerName: a.Params["tls-server-name"],
	}
	if text, given := a.Params["tls"]; given {
		var err error
		if t.Enabled, err = strconv.ParseBool(text); err != nil {
			return TLS{}, errors.New("tls must be true or false")
		}
		if !t.Enabled {
			if t != (TLS{}) {
				return TLS{}, errors.New("tls=false contradicts the other tls parameters")
			}
			return t, nil
		}
	}
	t.CAFile = cmp.Or(t.CAFile, defaults.CAFile)
	t.CertFile = cmp.Or(t.CertFile, defaults.CertFile)
	t.KeyFile = cmp.Or(t.KeyFile, defaults.KeyFile)
	t.ServerName = cmp.Or(t.ServerName, defaults.ServerName)
	t.Enabled = t != (TLS{})
	return t, nil
}

// Config loads and checks the files. It returns nil if TLS is off. The client's
// certificate is read again for each connection, so it can be renewed in place.
func (t TLS) Config() (*tls.Config, error) {
	if t == (TLS{}) {
		return nil, nil
	}
	config, err := endpoint.TLSFiles{CA: t.CAFile, Cert: t.CertFile, Key: t.KeyFile}.ClientConfig()
	if err != nil {
		return nil, err
	}
	config.ServerName = t.ServerName
	return config, nil
}
