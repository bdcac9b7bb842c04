package driver_test

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/datasource/driver"
)

type params = map[string]string

var addresses = map[string]driver.Address{
	"rules.json":                  {Scheme: "file", Key: "rules.json", Params: params{}},
	"my rules/100%#1?.json":       {Scheme: "file", Key: "my rules/100%#1?.json", Params: params{}},
	`C:\Users\a@b\rules.json`:     {Scheme: "file", Key: `C:\Users\a@b\rules.json`, Params: params{}},
	"/home/a@b/x.json?kind=flow":  {Scheme: "file", Key: "/home/a@b/x.json", Params: params{"kind": "flow"}},
	"etcd/rules.json":             {Scheme: "file", Key: "etcd/rules.json", Params: params{}},
	"./12:30/rules.json":          {Scheme: "file", Key: "./12:30/rules.json", Params: params{}},
	"C:/1/rules.json":             {Scheme: "file", Key: "C:/1/rules.json", Params: params{}},
	"file:///etc/my%20rules.json": {Scheme: "file", Key: "/etc/my rules.json", Params: params{}},
	"file://localhost/etc/r.json": {Scheme: "file", Key: "/etc/r.json", Params: params{}},
	"file://conf/rules.json":      {Scheme: "file", Key: "conf/rules.json", Params: params{}},
	"etcd://h:1//a/b":             {Scheme: "etcd", Hosts: []string{"h:1"}, Key: "/a/b", Params: params{}},
	" ETCD://[::1]:1, b/k\n":      {Scheme: "etcd", Hosts: []string{"[::1]:1", "b"}, Key: "k", Params: params{}},
	"consul:///k?token=a+b=":      {Scheme: "consul", Key: "k", Params: params{"token": "a+b="}},
	"https://u:p@h/a%2Fb@c?x=1&kind=flow&x=2&%=y#z": {
		Scheme: "https", Username: "u", Password: "p", Hosts: []string{"h"}, Key: "a/b@c",
		Params: params{"x": "1", "kind": "flow", "%": "y"}, RawPath: "/a%2Fb@c", RawQuery: "x=1&x=2&%=y",
	},
	"nacos://u:p@s#s:%2F@h/d?group=G": {
		Scheme: "nacos", Username: "u", Password: "p@s#s:/", Hosts: []string{"h"}, Key: "d", Params: params{"group": "G"},
	},
}

func TestParseAddress(t *testing.T) {
	for text, want := range addresses {
		if got, err := driver.ParseAddress(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("ParseAddress(%q) = %#v, %v", text, got, err)
		}
	}
}

func TestMistypedURLsKeepTheirSecrets(t *testing.T) {
	for text, want := range map[string]string{
		"":                                        "empty",
		"etcd://u:hunter2@h":                      "no key",
		"etcd://u:hunter2/x@h/k":                  "%2F",
		"etcd://u:123/hunter2@h/k":                "%2F",
		"etcd://u:a@b/hunter2@h/k":                "%2F",
		"etcd://u:hunter2?x@h/k":                  "%3F",
		"etcd://u:hunter2%@h/k":                   "%25",
		"etcd://u:hunter2/k":                      "HOST:PORT",
		"etcd://h:99999/k":                        "65535",
		"etcd://a,,b/k":                           "host 2",
		"etcd:/u:hunter2@h/k":                     "scheme",
		"etcd//u:hunter2@h/k":                     "scheme",
		"u:hunter2@h:2379/k":                      "scheme",
		`"etcd://u:hunter2@h/k"`:                  "scheme",
		"h:8500/k?token=hunter2":                  "scheme",
		"consul://h/k?kind=flow?token=hunter2":    `"&"`,
		"consul://h/k&token=hunter2":              `"?"`,
		"consul://h/k?token=hunter2&token=x":      "twice",
		"consul://h/k?token:hunter2":              "NAME=VALUE",
		"consul://h/k#token=hunter2":              `"?"`,
		"consul://h/k;token=hunter2":              `"?"`,
		"consul://h/k/token=hunter2":              `"?"`,
		"consul://h/k?kind=flow,token=hunter2":    `"&"`,
		"consul://h/k?datacenter=a token=hunter2": `"&"`,
		"rules.json?knd=flow":                     "?kind=",
		"zookeeper:/h/k":                          "scheme",
		"etcd:k":                                  "scheme",
		"etcd:/h/k":                               "scheme",
		"Nacos//h/k":                              "scheme",
		"127.0.0.1:2379/k":                        "scheme",
		"a:1,[::1]:2/k":                           "scheme",
		"file://u:hunter2@h/k":                    "credentials",
	} {
		_, err := driver.ParseAddress(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("ParseAddress(%q): %v, want an error with %q and no secret", text, err, want)
		}
	}
}

var opened driver.Address

func init() {
	driver.Register("test", driver.Opener{
		DefaultPort: "80",
		Params:      []string{"group", "token"},
		Open: func(_ context.Context, addr driver.Address) (driver.Driver, error) {
			opened = addr
			return nil, nil
		},
	})
}

func TestOpen(t *testing.T) {
	open := func(text string) error {
		addr, err := driver.ParseAddress(text)
		if err == nil {
			_, err = driver.Open(t.Context(), addr)
		}
		return err
	}
	if err := open("test://u:p@b,a:1,[::1]/k%20%1B?group=G&token=T"); err != nil {
		t.Fatal(err)
	}
	if got, want := opened.Name("group"), "test://[::1]:80,a:1,b:80/k%20%1B?group=G"; got != want {
		t.Errorf("Name = %s, want %s", got, want)
	}
	for text, want := range map[string]string{"test://h/k?gruop=G": `"gruop"; it takes kind, group, token`, "rediss://h/k": `import _ "github.com/sluice/sluice/datasource/redis"`, "zk://h/k": "file, test"} {
		if err := open(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("opening %s: %v, want %q", text, err, want)
		}
	}
}

func TestTLS(t *testing.T) {
	environment := driver.TLS{CAFile: "env.pem"}
	for query, want := range map[string]driver.TLS{
		"":                   {Enabled: true, CAFile: "env.pem"},
		"tls=false":          {},
		"tls-ca=url.pem":     {Enabled: true, CAFile: "url.pem"},
		"tls-server-name=db": {Enabled: true, CAFile: "env.pem", ServerName: "db"},
	} {
		addr, _ := driver.ParseAddress("etcd://h/k?" + query)
		if got, err := addr.TLS(environment); err != nil || got != want {
			t.Errorf("TLS of %q = %+v, %v; want %+v", query, got, err, want)
		}
	}
	for _, query := range []string{"tls=yes", "tls=false&tls-ca=x", "tls-ca=no-such-file", "tls-ca=address_test.go", "tls-cert=address_test.go"} {
		addr, _ := driver.ParseAddress("etcd://h/k?" + query)
		settings, err := addr.TLS(driver.TLS{})
		if err == nil {
			_, err = settings.Config()
		}
		if err == nil {
			t.Errorf("took %q", query)
		}
	}
}

// A name is a URL of the same document, without the credentials.
func FuzzParseAddress(f *testing.F) {
	for text := range addresses {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		addr, err := driver.ParseAddress(text)
		if err != nil || addr.Scheme == "file" {
			return
		}
		again, err := driver.ParseAddress(addr.Name())
		slices.Sort(addr.Hosts)
		if err != nil || again.Key != addr.Key || !slices.Equal(again.Hosts, addr.Hosts) || again.Username+again.Password != "" {
			t.Errorf("%q is named %q, which parses as %#v, %v", text, addr.Name(), again, err)
		}
	})
}
