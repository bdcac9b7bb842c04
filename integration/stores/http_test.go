package stores

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
	_ "github.com/sluice/sluice/datasource/http"
	"github.com/sluice/sluice/internal/testserver"
)

// Redirects, query strings and odd replies are tested beside the driver.
var nginxStore = store{
	scheme: "http",
	start:  testserver.Nginx,
	proxy:  testserver.NewProxy,
	put: func(server *testserver.Server, _, key string, data []byte) error {
		return server.PutFile(key, data)
	},
	spell: func(u *url.URL, params url.Values) {
		if params.Has("tls-ca") {
			u.Scheme = "https"
		}
	},
	ownTests: map[string]func(*site){
		"EmptyValue":        emptyValueIsRefused,
		"PollsAreCheap":     pollsAreCheap(500_000),
		"EveryKind":         everyKind(2),
		"SameETag":          nginxSameETag,
		"ClosesWhileFrozen": closesWhileFrozen,
	},
	polled:         true,
	namespaceInKey: true,
}

func TestHTTP(t *testing.T) { nginxStore.test(t) }

// nginx gives two files the same ETag if they have the same size and the same time, to the second.
func nginxSameETag(t *site) {
	fresh := time.Now().Add(time.Minute) // stays fresh however slowly this runs
	publishAt := func(n int) {
		next := t.with(func(s *site) { s.name += ".next" })
		next.publish(n)
		t.must(os.Chtimes(t.server.FilePath(next.name), fresh, fresh))
		t.must(os.Rename(t.server.FilePath(next.name), t.server.FilePath(t.name)))
	}
	publishAt(1)
	f, err := t.bind()
	t.must(err)
	awaitReads(f, 2)
	publishAt(2)
	f.AwaitLimit(2)
}

const noSpringSecurity = "it is the web server's job, and TestHTTP has it"

// A site's name is the application, and its rules are the property sentinel.rules.
var springStore = store{
	scheme: "http",
	start:  testserver.SpringConfig,
	proxy:  testserver.NewProxy,
	put: func(server *testserver.Server, _, key string, data []byte) error {
		if data != nil {
			quoted, _ := json.Marshal(string(data))
			data = fmt.Appendf(nil, "sentinel:\n  rules: %s\n", quoted)
		}
		return server.PutFile(springApp(key)+".yml", data)
	},
	spell: func(u *url.URL, params url.Values) {
		u.Path = path.Join("/", springApp(u.Path[1:]), "prod")
		params.Set("property", "sentinel.rules")
	},
	ownTests: map[string]func(*site){
		"Profiles":  springProfiles,
		"Mistakes":  springMistakes,
		"PlainFile": springPlainFile,
	},
	skip:           map[string]string{"Credentials": noSpringSecurity, "MutualTLS": noSpringSecurity},
	heavy:          true,
	polled:         true,
	namespaceInKey: true,
}

func springApp(key string) string { return strings.ReplaceAll(key, "/", "-") }

func TestSpringCloudConfig(t *testing.T) { springStore.test(t) }

func springProfiles(t *site) {
	f := t.follow(1)
	t.must(t.server.PutFile(t.name+"-prod.properties", append([]byte("sentinel.rules="), datasourcetest.Limit(2)...)))
	f.AwaitLimit(2)

	t.must(t.server.PutFile(t.name+"-prod.properties", []byte("unrelated=1")))
	f.AwaitLimit(1)
}

func springMistakes(t *site) {
	t.wantError(t.readError(), datasource.ErrNotFound, "no files for this application")
	t.must(t.server.PutFile(t.name+".yml", []byte("other: 1\n")))
	t.wantError(t.readError(), datasource.ErrNotFound, `property "sentinel.rules"`)
	t.must(t.server.PutFile(t.name+".yml", append([]byte("sentinel:\n  rules: "), datasourcetest.Limit(1)...)))
	t.wantError(t.readError(), datasource.ErrNotFound, `"rules: |"`)
}

func springPlainFile(t *site) {
	const text = `[{"resource":"/订单/${spring.application.name:x}","count":1}]`
	src, err := datasource.Open(t.Context(), t.server.URL()+"/orders/prod/main/"+t.name+".json?resolvePlaceholders=false")
	t.must(err)
	defer src.Close()
	_, err = src.Read(t.Context())
	t.wantError(err, datasource.ErrNotFound, "404")

	t.must(t.server.PutFile(t.name+".json", []byte(text)))
	if doc, err := src.Read(t.Context()); err != nil || string(doc.Data) != text {
		t.Errorf("Read = %s, %v", doc.Data, err)
	}
}
