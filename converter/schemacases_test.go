package converter_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/jsonc"

	"github.com/sluice/sluice/converter"
)

func compileSchema(t *testing.T, fragment string) func(document []byte) error {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile("rules.schema.json" + fragment)
	require.NoError(t, err)
	return func(document []byte) error {
		document = jsonc.ToJSON(bytes.TrimPrefix(document, []byte("\ufeff")))
		v, err := jsonschema.UnmarshalJSON(bytes.NewReader(document))
		if err != nil {
			return err
		}
		return schema.Validate(v)
	}
}

func TestSchemaAgreesWithTheCases(t *testing.T) {
	// A schema sees neither a repeated key, nor a near miss of an optional one.
	beyondSchemas := []string{"bad-flow-duplicate-key", "bad-flow-capital-i", "bad-gw-inteval"}
	validate := compileSchema(t, "")
	for _, c := range loadCases(t) {
		switch {
		case c.Error == nil:
			assert.NoError(t, validate(c.data), c.name)
		case slices.Contains(beyondSchemas, c.name):
		case c.Infer == nil:
			assert.Error(t, validate(c.data), c.name)
		default:
			assert.Error(t, compileSchema(t, "#/definitions/"+string(c.Kind))(c.data), c.name)
		}
	}
}

func TestSchemaAcceptsWhatEncodeWrites(t *testing.T) {
	validate := compileSchema(t, "")
	for seed := range uint64(30) {
		text, err := converter.Encode(newGenerator(seed).rules())
		require.NoError(t, err)
		require.NoError(t, validate(text), "%s", text)
	}
}
