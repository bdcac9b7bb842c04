package pathmatch

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func parse(t *testing.T, path string) *Template {
	t.Helper()
	template, err := ParseTemplate(path, false)
	if err != nil {
		t.Fatal(err)
	}
	return template
}

func TestSpellings(t *testing.T) {
	for _, c := range []struct{ templates, yes, no string }{
		{"/orders/{id} /orders/:id /orders/:order-id", "/orders/7 /orders/a.b", "/orders /orders/ /orders/7/ /orders/7/items"},
		{`/orders/{id:\d+}`, "/orders/7", "/orders/list"},
		{"/files/** /files/{*path}", "/files /files/ /files/a/b", "/filesx"},
		{"/files/* /files/*path /files/{path...}", "/files/ /files/a /files/a/b", "/files"},
		{"/a/*/c", "/a/b/c", "/a//c /a/b/b/c"},
		{"/*.html", "/a.html", "/a/b.html /a"},
		{"/user_:name /user_{name}", "/user_ann", "/ann"},
		{"/v1/users:import", "/v1/users:import", "/v1/users /v1/usersx"},
		{"/dir/ /dir/{$}", "/dir/", "/dir /dir/a"},
	} {
		for template := range strings.FieldsSeq(c.templates) {
			for path := range strings.FieldsSeq(c.yes + " " + c.no) {
				if want := slices.Contains(strings.Fields(c.yes), path); parse(t, template).Match(path) != want {
					t.Errorf("%s on %s: want %v", template, path, want)
				}
			}
		}
	}
}

func TestSpecificity(t *testing.T) {
	order := strings.Fields(`/a/b/c /a/b/{x:\d+} /a/b/{x} /a/{x}/c /{x}/b/c /a/{x}/{y} /a/b/** /a/{x}/** /a/** /**`)
	for i := range order[1:] {
		if parse(t, order[i]).Compare(parse(t, order[i+1])) >= 0 {
			t.Errorf("%s does not win over %s", order[i], order[i+1])
		}
	}
	if parse(t, "/a/*").Compare(parse(t, "/a/**")) != 0 {
		t.Error("two spellings of one template do not tie")
	}
}

func TestVariable(t *testing.T) {
	for _, c := range [][3]string{
		{"/a/{x}/c", "/a/b/c", "b"}, {"/a/:x", "/a/b", "b"}, {`/{w:(a|b)}-{x:\d+}.js`, "/a-12.js", "12"},
		{"/a/*x", "/a/b/c", "b/c"}, {"/a/{x...}", "/a/", ""}, {"/a/{*x}", "/a/b/c", "b/c"}, {"/a/{*x}", "/a", ""},
		{"/{w}/{*x}", "/a/b", "b"}, {"/**/{x}/z", "/a/b/c/z", "c"},
	} {
		if got, ok := parse(t, c[0]).Variable(c[1], "x"); got != c[2] || !ok {
			t.Errorf("%s on %s: got %q, %v", c[0], c[1], got, ok)
		}
	}
}

func TestTreeAgreesWithMatch(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, ignoreCase := range []bool{false, true} {
		tree := Tree[int]{IgnoreCase: ignoreCase}
		var all []*Template
		for i := range 300 {
			template, _ := ParseTemplate("/"+strings.Join(pick(random, "a", "B", "", "{x}", "*", "**", "a*", "{x:b+}"), "/"), ignoreCase)
			all = append(all, template)
			tree.Add(template, i)
		}
		for range 1000 {
			path := "/" + strings.Join(pick(random, "a", "A", "b", "B", "", "ab"), "/")
			var want []int
			for i, template := range all {
				if template.Match(path) {
					want = append(want, i)
				}
			}
			if got := slices.Sorted(slices.Values(tree.AppendMatches(nil, path))); !slices.Equal(got, want) {
				t.Fatalf("%s: got %v, want %v", path, got, want)
			}
		}
	}
}

func FuzzTemplate(f *testing.F) {
	f.Add(`/{a:\d{2}}-{x}/**/:b/*c`, "/12-y/q/r/s")
	f.Fuzz(func(t *testing.T, text, path string) {
		template, err := ParseTemplate("/"+text, false)
		if err != nil {
			return
		}
		if value, ok := template.Variable(path, "x"); ok && !strings.Contains(path, value) {
			t.Errorf("%q on %q: x is %q", text, path, value)
		}
	})
}
