package pathmatch

import (
	"fmt"
	"math/rand/v2"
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
		{"/zip/{code:[0-9]{3}}/**", "/zip/123 /zip/123/map", "/zip/12/map /zip/1234"},
		{`/orders/{id:\d+}/**`, "/orders/7/all", "/orders/list/all /orders/7x"},
		{`/{a:x|y}-{b:[^/]+}.js`, "/x-1.js /y-2.js", "/x /z-1.js /x-1/2.js"},
		{"/**/a/b/**/a/c/**/z", "/a/b/a/c/z /a/a/b/x/a/a/c/z/z", "/a/b/c/z /a/c/a/b/z /a/b/a/c"},
		{"/a/**/a", "/a/a /a/b/a", "/a"},
		{"/ab*ba", "/abba /abxba", "/aba"},
		{"/{open/*", "/{open/a", "/open/a"},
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

func TestAntRefusesABadRegex(t *testing.T) {
	if _, err := Ant("/a/{id:[0-9}/**"); err == nil || !strings.Contains(err.Error(), "{id:[0-9}") {
		t.Errorf("got %v", err)
	}
	if _, err := AntSize("/a/{id:[0-9}/**"); err == nil {
		t.Error("AntSize took it")
	}
}

// The plain recursive definition of ** is the reference.
func TestAntAgreesWithBacktracking(t *testing.T) {
	var fits func(pattern, text []string) bool
	fits = func(pattern, text []string) bool {
		switch {
		case len(pattern) == 0:
			return len(text) == 0
		case pattern[0] == "**":
			return fits(pattern[1:], text) || len(text) > 0 && fits(pattern, text[1:])
		case len(text) == 0:
			return false
		}
		ok, _ := path.Match(pattern[0], text[0])
		return ok && fits(pattern[1:], text[1:])
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		pattern := slices.Insert(pick(random, "a", "b", "", "*", "**", "a*", "*b*a"), 0, "", "**")[random.IntN(2):]
		text := append([]string{""}, pick(random, "a", "b", "", "ab", "ba")...)
		p, err := Ant(strings.Join(pattern, "/"))
		if err != nil || p.Match(strings.Join(text, "/")) != fits(pattern, text) {
			t.Fatalf("%q on %q: want %v (%v)", pattern, text, fits(pattern, text), err)
		}
	}
}

func pick(random *rand.Rand, choices ...string) []string {
	picked := make([]string, random.IntN(6))
	for i := range picked {
		picked[i] = choices[random.IntN(len(choices))]
	}
	return picked
}

func BenchmarkTwentyGroupsOnALongPath(b *testing.B) {
	var index Index[int]
	for i := range 20 {
		p, _ := Ant(fmt.Sprintf("/**/admin%d/**", i))
		index.Add(p, i)
	}
	text := strings.Repeat("/a", 30_000)
	for b.Loop() {
		index.AppendMatches(nil, text)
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
