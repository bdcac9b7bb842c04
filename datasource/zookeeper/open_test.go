package zookeeper

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/datasource"
)

// All that needs a server is tested in integration/stores.

func TestName(t *testing.T) {
	src, err := datasource.Open(t.Context(), "zookeeper://u:p@127.0.0.2,127.0.0.1:1//sentinel_rule_config/orders?tls=true")
	require.NoError(t, err)
	defer src.Close()
	assert.Equal(t, "zookeeper://127.0.0.1:1,127.0.0.2:2181/sentinel_rule_config/orders", src.Name())
}

func TestBadURLs(t *testing.T) {
	for url, want := range map[string]string{
		"zookeeper:///a":                    "no host",
		"zookeeper://hunter2@127.0.0.1:1/a": "USER:PASSWORD",
		"zookeeper://127.0.0.1:1/a/":        "must not end",
		"zookeeper://127.0.0.1:1//":         "must not end",
		"zookeeper://127.0.0.1:1/a/../b":    "/../",
		"zookeeper://127.0.0.1:1/a%00":      "control character",
	} {
		_, err := datasource.Open(t.Context(), url)
		require.ErrorContains(t, err, want, url)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
