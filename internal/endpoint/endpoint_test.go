package endpoint_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/endpoint"
	"github.com/sluice/sluice/internal/testserver"
)

func TestHostLists(t *testing.T) {
	hosts, err := endpoint.ParseHosts("a:1, b ,[::1],[::1]:2")
	require.NoError(t, err)
	assert.Equal(t, []string{"a:1", "b:9", "[::1]:9", "[::1]:2"}, endpoint.WithPort(hosts, "9"))

	for list, want := range map[string]string{
		"a,,b":      "host 2 is not of the form",
		"u:hunter2": "host 1 is not of the form",
		"::1":       "host 1 is not of the form",
		"a,b:65536": "host 2 must be from 1 to 65535",
		"a:0":       "host 1 must be from 1 to 65535",
	} {
		_, err := endpoint.ParseHosts(list)
		require.ErrorContains(t, err, want, list)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestRenewedCertificateIsRead(t *testing.T) {
	old, renewed := testserver.NewCerts(t), testserver.NewCerts(t)
	config, err := endpoint.TLSFiles{CA: old.CAFile, Cert: old.CertFile, Key: old.KeyFile}.ClientConfig()
	require.NoError(t, err)

	require.NoError(t, os.Rename(renewed.CertFile, old.CertFile))
	require.NoError(t, os.Rename(renewed.KeyFile, old.KeyFile))
	offered, err := config.GetClientCertificate(nil)
	require.NoError(t, err)
	assert.Equal(t, renewed.ClientConfig().Certificates[0].Certificate, offered.Certificate)
}

func TestBadTLSFilesAreNamed(t *testing.T) {
	certs := testserver.NewCerts(t)
	for files, want := range map[endpoint.TLSFiles]string{
		{CA: "no-such-file"}:                     "no-such-file",
		{CA: "tls.go"}:                           "tls.go holds no PEM certificate",
		{Cert: certs.CertFile}:                   "needs both",
		{Cert: certs.CAFile, Key: certs.KeyFile}: "does not match",
	} {
		_, err := files.ClientConfig()
		assert.ErrorContains(t, err, want)
	}
}
