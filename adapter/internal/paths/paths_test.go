package paths

import (
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
)

func TestReadings(t *testing.T) {
	for target, want := range map[string]string{
		"/":            "/",
		"/a/b.css":     "/a/b.css",
		"/%61":         "/a",
		"/.well-known": "/.well-known",
		"/%2561":       "/%61",
		"/a/":          "/a /a/",
		"//a":          "/a //a",
		"/x/../a":      "/a /x/../a",
		"/../../a":     "/a /../../a",
		"/a/b/%2e%2e":  "/a /a/ /a/b/..",
		"/a//../b":     "/b /a/b /a//../b",
		"/a;v=1":       "/a /a;v=1",
		"/a%2fb":       "/a/b /a%2Fb",
		"/a%5cb":       `/a/b /a\b`,
		"/x/..;/a":     "/a /x/..;/a",
		"/a;%2F..%2Fb": "/a /b /a;%2F..%2Fb /a;/../b",
		"http://host":  "/",
		"/%61%zz":      "/a%zz",
		"http://h/a?b": "/a",
		"*":            "/*",
	} {
		escaped, _ := SplitTarget(target)
		if got := strings.Join(AppendReadings(nil, escaped), " "); got != want {
			t.Errorf("%s: got %q, want %q", target, got, want)
		}
	}
}

func FuzzReadings(f *testing.F) {
	for _, seed := range []string{"/a", "//a/./b/", "/x;y/..;/%2e%2e%2fa", `/a\..\b`, "/%ff\"%2F"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, target string) {
		u, err := url.ParseRequestURI(target)
		if err != nil || !strings.HasPrefix(u.Path, "/") {
			return
		}
		readings := AppendReadings(nil, u.EscapedPath())
		if first := readings[0]; first != path.Clean(first) {
			t.Errorf("the first reading, %q, is not clean", first)
		}
		want := []string{u.Path, path.Clean(u.Path)}
		for d := range laxest + 1 { // holds the shortcut for plain paths to the long way
			clean, _ := d.read(u.EscapedPath())
			want = append(want, clean)
		}
		for _, reading := range want {
			if !slices.Contains(readings, reading) {
				t.Errorf("%q lacks %q", readings, reading)
			}
		}
	})
}
