package project

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

// filesEnding returns the text of the repository's files by name.
func filesEnding(t *testing.T, suffix string) map[string]string {
	t.Helper()
	files := make(map[string]string)
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, suffix) {
			return err
		}
		text, err := os.ReadFile(path.Join(root, name))
		files[name] = string(text)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("%d %s files: %v", len(files), suffix, err)
	}
	return files
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

// Go in the docs is an excerpt of a Go file, so it compiles.
func TestCodeInTheDocsIsReal(t *testing.T) {
	var all strings.Builder
	for _, code := range filesEnding(t, ".go") {
		all.WriteString(squeeze(code))
	}
	block := regexp.MustCompile("(?s)```go\n(.*?)```")
	for name, text := range filesEnding(t, ".md") {
		for _, match := range block.FindAllStringSubmatch(text, -1) {
			if !strings.Contains(all.String(), squeeze(match[1])) {
				t.Errorf("%s has code that no Go file has:\n%s", name, match[1])
			}
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages := filesEnding(t, ".md")
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading := regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor := regexp.MustCompile(`[^\w -]`)
	for name, text := range pages {
		for _, match := range link.FindAllStringSubmatch(regexp.MustCompile("(?s)```.*?```").ReplaceAllString(text, ""), -1) {
			target := name
			if match[1] != "" {
				target = path.Join(path.Dir(name), match[1])
			}
			_, err := os.Stat(path.Join(root, target))
			found := match[2] == ""
			for _, title := range heading.FindAllStringSubmatch(pages[target], -1) {
				found = found || match[2] == strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
			}
			if err != nil || !found {
				t.Errorf("%s: the link %s leads nowhere", name, match[0][1:])
			}
		}
	}
}
