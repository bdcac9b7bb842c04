package converter

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestManualMatchesTheFields(t *testing.T) {
	manual, err := os.ReadFile("../docs/rules.md")
	require.NoError(t, err)

	var examples int
	for _, block := range regexp.MustCompile("(?s)```(?:json|yaml)\r?\n(.*?)```").FindAllSubmatch(manual, -1) {
		rules, err := Decode(block[1], WithWarnings(func(p Problem) { t.Error(p) }))
		require.NoError(t, err)
		examples += rules.Len()
	}
	assert.Greater(t, examples, len(formats))

	envoyManual, err := os.ReadFile("../docs/envoy.md")
	require.NoError(t, err)
	manual = append(manual, envoyManual...)
	for _, f := range formats {
		for _, s := range f.java.family {
			for _, field := range s.fields {
				assert.Contains(t, string(manual), "`"+field.name, "a key of %s", f.kind)
			}
		}
	}
}
