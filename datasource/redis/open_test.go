package redis

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/datasource"
)

// All that needs a server is tested in integration/stores.

func TestNames(t *testing.T) {
	for url, want := range map[string]string{
		"rediss://u:p@127.0.0.1/orders:flow?channel=c&db=0": "redis://127.0.0.1:6379/orders:flow",
		"redis://127.0.0.1:1/orders?db=2":                   "redis://127.0.0.1:1/orders?db=2",
		"redis://127.0.0.2,127.0.0.1/k?master_name=main":    "redis://127.0.0.1:26379,127.0.0.2:26379/k?master_name=main",
		"redis://127.0.0.1:1/{kind}?channel={kind}-channel": "redis://127.0.0.1:1/{kind}",
	} {
		src, err := datasource.Open(t.Context(), url)
		require.NoError(t, err, url)
		assert.Equal(t, want, src.Name())
		require.NoError(t, src.Close())
	}
}

func TestBadURLs(t *testing.T) {
	for url, want := range map[string]string{
		"redis://:hunter2@127.0.0.1:1/0":            "?db=N",
		"redis://:hunter2@127.0.0.1:1":              "no key",
		"redis:///k":                                "no host",
		"redis://:hunter2@127.0.0.1:1/k?chanel=c":   "chanel",
		"redis://:hunter2@127.0.0.1:1/k?tls=true":   "rediss://",
		"redis://:hunter2@127.0.0.1:1/k?ca_file=ca": "rediss://",
		"redis://:hunter2@127.0.0.1,127.0.0.2/k":    "master_name",
	} {
		_, err := datasource.Open(t.Context(), url)
		require.ErrorContains(t, err, want, url)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
