package demo

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// The limits that the demo starts with and moves to, and when it moves.
const (
	firstLimit, secondLimit = 5, 15
	changeAfter             = 3 // seconds
)

// Rule returns a document that limits the demo's service.
func Rule(count int, shared bool) string {
	var cluster string
	if shared {
		cluster = `, "clusterMode": true, "clusterConfig": {"flowId": 1, "thresholdType": 1}`
	}
	return fmt.Sprintf(`[{"resource": %q, "count": %d%s}]`+"\n", Resource, count, cluster)
}

// A RuleFile is a temporary file that the demo edits once, as its user might.
type RuleFile struct {
	Path   string
	shared bool
	out    io.Writer
}

// NewRuleFile writes the first rule, in cluster mode if shared.
func NewRuleFile(shared bool, out io.Writer) (*RuleFile, error) {
	dir, err := os.MkdirTemp("", "sluice-demo-")
	if err != nil {
		return nil, err
	}
	f := &RuleFile{filepath.Join(dir, "rules.json"), shared, out}
	fmt.Fprintf(out, "The rules are in %s\n  %s", f.Path, Rule(firstLimit, shared))
	return f, os.WriteFile(f.Path, []byte(Rule(firstLimit, shared)), 0o600)
}

// Step raises the limit when the time has come, unless the user got there first.
func (f *RuleFile) Step(second int) error {
	if second != changeAfter {
		return nil
	}
	if text, _ := os.ReadFile(f.Path); string(text) != Rule(firstLimit, f.shared) {
		return nil
	}
	fmt.Fprintf(f.out, "\nChanging the count to %d. Now edit it yourself, or make a typo: %s\n\n", secondLimit, f.Path)
	return os.WriteFile(f.Path, []byte(Rule(secondLimit, f.shared)), 0o600)
}

// Close removes the file.
func (f *RuleFile) Close() error { return os.RemoveAll(filepath.Dir(f.Path)) }
