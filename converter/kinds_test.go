package converter

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func TestEveryKindOfCoreIsInTheTable(t *testing.T) {
	lists := reflect.VisibleFields(reflect.TypeFor[core.Rules]())
	require.Len(t, formats, len(lists), "each list of core.Rules needs a line in formats")
	for i, f := range formats {
		assert.Equal(t, i, f.list, "%s is out of order", f.kind)
	}
}

// A field that is added to a typed rule and not declared here would be lost by every edit.
func TestEveryTypedFieldIsWritten(t *testing.T) {
	for _, f := range formats {
		for _, typed := range reflect.VisibleFields(f.java.defaults.Type()) {
			written := slices.ContainsFunc(f.java.fields, func(field field) bool { return strings.HasPrefix(field.to+".", typed.Name+".") })
			assert.True(t, written || typed.Name == "Extra", "%s has no key for %s", f.kind, typed.Name)
		}
	}
}
