package prose_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/prose"
)

func TestList(t *testing.T) {
	for items, want := range map[string]string{"": "", "a": "a", "a b": "a or b", "a b c": "a, b or c"} {
		if got := prose.List(strings.Fields(items), "or"); got != want {
			t.Errorf("%q: got %q, want %q", items, got, want)
		}
	}
}

func TestClip(t *testing.T) {
	for text, want := range map[string]string{"": "", "abcd": "abcd", "abcde": "abcd...", "限流": "限..."} {
		if kept, ellipsis := prose.Clip(text, 4); kept+ellipsis != want {
			t.Errorf("%q: got %q, want %q", text, kept+ellipsis, want)
		}
	}
}
