package pathmatch

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestAnt(t *testing.T) {
	for _, c := range []struct{ pattern, yes, no string }{
		{"/a/**", "/a /a/ /a/b/c", "/ab /b/a"},
		{"/a/**/z", "/a/z /a/b/c/z", "/a/bz /a/z/b"},
		{"/**/**/z", "/z /a/z", "/az"},
		{"**/z", "z /z /a/z", "/az"},
		{"/a/*.js", "/a/.js /a/b.js", "/a/b/c.js /a/bxjs"},
		{"/a/{id}/é?", "/a/7/é中", "/a/7/8/éx /a/7/é"},
		{"/a/b**/c", "/a/b/c /a/bx/c", "/a/b/x/c /a/bc"},
		{"/a/*x**/c", "/a/x/c", "/a/x/y/c"},
		{"/plain", "/plain /plainly /plain/a", "/plai /a/plain"},
	} {
		p, err := Ant(c.pattern)
		if err != nil {
			t.Fatal(err)
		}
		for text := range strings.FieldsSeq(c.yes + " " + c.no) {
			if want := slices.Contains(strings.Fields(c.yes), text); p.Match(text) != want {
				t.Errorf("%s on %s: want %v", c.pattern, text, want)
			}
		}
	}
}

func FuzzAnt(f *testing.F) {
	f.Add("/a/*/c?", "/a/b/cd")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		p, err := Ant(pattern)
		if err != nil || !regexp.MustCompile(`^[a-z/]*(\*?[a-z/?]+)*\?$`).MatchString(pattern) {
			return
		}
		if want, _ := path.Match(pattern, text); p.Match(text) != want {
			t.Errorf("%q on %q: want %v", pattern, text, want)
		}
	})
}

func TestIndexMatchesWholeTextsInOrder(t *testing.T) {
	var index Index[string]
	for _, expr := range []string{`ab.`, `.*c`, `a|abc`, `ab`, `(?i)ABC`, `^abc$`, `\Qabc`, `abcd?`, `b`} {
		p, err := Regex(expr)
		if err != nil {
			t.Fatal(err)
		}
		index.Add(p, expr)
	}
	const want = `ab. .*c a|abc (?i)ABC ^abc$ \Qabc abcd?`
	if got := strings.Join(index.AppendMatches(nil, "abc"), " "); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := index.AppendMatches(nil, "abc\n"); len(got) > 0 {
		t.Errorf("a trailing newline matched %v", got)
	}
}
