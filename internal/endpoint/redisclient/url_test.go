package redisclient

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newClient(url string) (redis.UniversalClient, error) {
	server, err := ParseURL(url)
	if err != nil {
		return nil, err
	}
	return server.NewClient(Defaults{Timeout: time.Second, PoolSize: 1})
}

func TestURLNamesTheServers(t *testing.T) {
	t.Setenv("REDISCLI_AUTH", "from the environment")
	for url, want := range map[string]redis.Options{
		"redis://127.0.0.1":                  {Addr: "127.0.0.1:6379", Password: "from the environment"},
		"REDIS://app:p%2Fw@[::1]:7000/3\r\n": {Addr: "[::1]:7000", Username: "app", Password: "p/w", DB: 3},
		"redis://:a@b,c@[::1]/":              {Addr: "[::1]:6379", Password: "a@b,c"},
	} {
		client, err := newClient(url)
		require.NoError(t, err, url)
		got := client.(*redis.Client).Options()
		assert.Equal(t, want, redis.Options{Addr: got.Addr, Username: got.Username, Password: got.Password, DB: got.DB})
		assert.True(t, got.ContextTimeoutEnabled)
		require.NoError(t, client.Close())
	}

	client, err := newClient("redis://127.0.0.1:7000, 127.0.0.2,[::1]:7002?cluster=true")
	require.NoError(t, err)
	assert.Equal(t, []string{"127.0.0.1:7000", "127.0.0.2:6379", "[::1]:7002"}, client.(*redis.ClusterClient).Options().Addrs)
	require.NoError(t, client.Close())
}

func TestBadURLIsExplainedWithoutItsPassword(t *testing.T) {
	for url, want := range map[string]string{
		"":                                     "must start with redis://",
		"127.0.0.1:6379":                       "must start with redis://",
		"http://:hunter2@127.0.0.1":            "must start with redis://",
		"redis://":                             "should look like",
		"redis://:hunter2@127.0.0.1:port":      "HOST:PORT",
		"redis://:hunter2@127.0.0.1:63790000":  "from 1 to 65535",
		"redis://:hunter2@127.0.0.1:0":         "from 1 to 65535",
		"redis://:hunter2%zz@127.0.0.1":        "percent-encoded",
		"redis://app:12/hunter2@127.0.0.1":     "percent-encoded",
		"redis://app:12#hunter2@127.0.0.1":     "percent-encoded",
		"redis://app:12?hunter2@127.0.0.1":     "percent-encoded",
		"redis://:hunter2@127.0.0.1,":          "host 2",
		"redis://:hunter2@127.0.0.1,127.0.0.2": "several hosts need",
		"redis://:hunter2@127.0.0.1/orders":    "invalid database number",
		"redis://:hunter2@127.0.0.1?clustr=1":  "unexpected option: clustr",
		"redis://127.0.0.1?cluster=yes":        "true or false",
		"redis://127.0.0.1/2?cluster=true":     "only database 0",
		"redis://127.0.0.1?master_name=":       "master_name is empty",
		"redis://127.0.0.1?ca_file=ca.pem":     "need rediss://",
		"rediss://127.0.0.1?ca_file=url.go":    "holds no PEM certificate",
		"rediss://127.0.0.1?key_file=url.go":   "needs both",

		"redis://127.0.0.1?cluster=true&master_name=main": "give one",
	} {
		_, err := newClient(url)
		require.ErrorContains(t, err, want, url)
		assert.NotContains(t, err.Error(), "hunter2", url)
	}
}

func FuzzParseURL(f *testing.F) {
	f.Add("app", "p/w@,", "127.0.0.1:1,[::1]/0?cluster=true")
	f.Fuzz(func(t *testing.T, user, password, rest string) {
		server, err := ParseURL("redis://" + user + ":hunter2" + password + "@" + rest)
		if err != nil {
			assert.NotContains(t, err.Error(), "hunter2")
			return
		}
		require.NotEmpty(t, server.Hosts)
		for _, host := range server.Hosts {
			assert.False(t, host == "" || strings.Contains(host, "@"), "host %q", host)
		}
	})
}
