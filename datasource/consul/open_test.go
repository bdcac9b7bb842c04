package consul_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/datasource"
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
