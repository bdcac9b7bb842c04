package consul_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/consul"
	"github.com/sluice/sluice/internal/testserver"
)

func TestCredentialsInTheAddressVariableStaySecret(t *testing.T) {
	for _, scheme := range []string{"", "http://", "https://"} {
		t.Setenv("CONSUL_HTTP_ADDR", scheme+"user:hunter2@127.0.0.1:8500")
		_, err := datasource.Open(t.Context(), "consul:///rules")
		if err == nil || !strings.Contains(err.Error(), "CONSUL_HTTP_AUTH") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("with scheme %q: %v, want advice and no secret", scheme, err)
		}
	}
}

func TestSuppliedClientsOfOtherScopesAreOtherSources(t *testing.T) {
	config := &api.Config{Address: "127.0.0.1:8500", Datacenter: "east", Namespace: "shop", Partition: "retail"}
	client, err := api.NewClient(config)
	require.NoError(t, err)
	d, err := consul.New(client, config, "flow")
	require.NoError(t, err)
	assert.Equal(t, "consul://127.0.0.1:8500/flow?datacenter=east&namespace=shop&partition=retail", d.Name())
}

func readError(t *testing.T, host string) error {
	t.Helper()
	src, err := datasource.Open(t.Context(), "consul://"+host+"/rules")
	require.NoError(t, err)
	defer src.Close()
	_, err = src.Read(t.Context())
	return err
}

// As a denial it lets a service start on the last good copy.
func TestTokenFileThatIsNotReadyIsADenial(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	t.Setenv("CONSUL_HTTP_TOKEN_FILE", file)
	require.ErrorIs(t, readError(t, testserver.FreeAddr(t)), datasource.ErrDenied)
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	require.ErrorIs(t, readError(t, testserver.FreeAddr(t)), datasource.ErrDenied)
}

func TestAProxysErrorPageIsCutToALine(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, strings.Repeat("<p>Bad Gateway</p>\n", 20_000), http.StatusBadGateway)
	}))
	defer proxy.Close()
	assert.Regexp(t, `^.*says 502 .{300,400}$`, readError(t, proxy.Listener.Addr().String()).Error())
}
