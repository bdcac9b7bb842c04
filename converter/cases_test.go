package converter_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A documentCase is NAME.json in testdata/cases, and what NAME.want expects of
// it: some fields of each rule as Encode writes them, or words of the refusal.
type documentCase struct {
	name string
	data []byte

	Kind  core.Kind
	Infer *bool // false if the kind must be given
	Rules []any
	Error []string
}

func loadCases(t testing.TB) []documentCase {
	t.Helper()
	paths, err := filepath.Glob("testdata/cases/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	cases := make([]documentCase, len(paths))
	for i, path := range paths {
		c := &cases[i]
		c.name = strings.TrimSuffix(filepath.Base(path), ".json")
		c.data, err = os.ReadFile(path)
		require.NoError(t, err)
		want, err := os.ReadFile(strings.TrimSuffix(path, ".json") + ".want")
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(want, c))
	}
	return cases
}

func TestCases(t *testing.T) {
	for _, c := range loadCases(t) {
		t.Run(c.name, func(t *testing.T) {
			kinds := []core.Kind{c.Kind}
			if c.Infer == nil {
				kinds = append(kinds, "")
			}
			for _, kind := range kinds {
				rules, err := converter.Decode(c.data, converter.WithKind(kind))
				if c.Error != nil {
					require.Error(t, err)
					for _, word := range c.Error {
						assert.Contains(t, strings.ToLower(err.Error()), strings.ToLower(word))
					}
					continue
				}
				require.NoError(t, err)
				for rule := range rules.All() {
					assert.Equal(t, c.Kind, rule.Kind())
				}
				assertSubset(t, c.Rules, parse(t, requireRoundTrip(t, rules, c.Kind)))
			}
		})
	}
}

// requireRoundTrip encodes decoded rules, which must read back the same.
func requireRoundTrip(t testing.TB, rules core.Rules, kind core.Kind) []byte {
	t.Helper()
	text, err := converter.Encode(rules)
	require.NoError(t, err)
	again, err := converter.Decode(text, converter.WithKind(kind))
	require.NoError(t, err, "%s", text)
	require.Equal(t, rules, again, "%s", text)
	return text
}

func parse(t testing.TB, text []byte) (v any) {
	t.Helper()
	require.NoError(t, json.Unmarshal(text, &v), "%s", text)
	return v
}

// assertSubset lets objects have more members than wanted. A wanted null is absent.
func assertSubset(t testing.TB, want, got any) {
	t.Helper()
	assert.Equal(t, want, project(want, got))
}

func project(want, got any) any {
	switch want := want.(type) {
	case map[string]any:
		if object, ok := got.(map[string]any); ok {
			part := map[string]any{}
			for name := range want {
				part[name] = project(want[name], object[name])
			}
			return part
		}
	case []any:
		if list, ok := got.([]any); ok && len(list) == len(want) {
			part := make([]any, len(list))
			for i := range list {
				part[i] = project(want[i], list[i])
			}
			return part
		}
	}
	return got
}
