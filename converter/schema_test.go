package converter

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// TestSchemaIsCurrent builds the JSON Schema from the fields' declarations.
func TestSchemaIsCurrent(t *testing.T) {
	const path = "rules.schema.json"
	want := []byte(layOut(t, buildSchema(), "") + "\n")
	if os.Getenv("UPDATE_SCHEMA") != "" {
		require.NoError(t, os.WriteFile(path, want, 0o644))
	}
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	require.True(t, string(want) == strings.ReplaceAll(string(got), "\r", ""), "run UPDATE_SCHEMA=1 go test -run TestSchemaIsCurrent ./converter")
}

// layOut gives each member of the root, and each definition, a line.
func layOut(t *testing.T, s schema, indent string) string {
	t.Helper()
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		text, err := json.Marshal(s[name])
		require.NoError(t, err)
		if definitions, _ := s[name].(schema); name == "definitions" {
			text = []byte(layOut(t, definitions, "  "))
		}
		lines = append(lines, fmt.Sprintf("%s  %q: %s", indent, name, text))
	}
	return "{\n" + strings.Join(lines, ",\n") + "\n" + indent + "}"
}

type schema = map[string]any

func ref(name string) schema { return schema{"$ref": "#/definitions/" + name} }

// A schemaBuilder gathers the definitions.
type schemaBuilder struct{ definitions schema }

func buildSchema() schema {
	b := schemaBuilder{schema{
		"absent":       schema{"type": "null"},
		"quotedNumber": schema{"type": "string", "pattern": `^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$`},
	}}
	var lists, singles []any
	bundle := schema{"$schema": schema{"type": "string"}}
	for _, f := range formats {
		name := string(f.kind)
		b.definitions[name+"-rule"] = b.rule(f)
		b.definitions[name] = schema{"type": "array", "items": ref(name + "-rule")}
		lists, singles, bundle[name] = append(lists, ref(name)), append(singles, ref(name+"-rule")), ref(name)
	}
	bundle[string(KindIsolation)] = ref(string(core.KindFlow))
	b.definitions["bundle"] = schema{"type": "object", "minProperties": 1, "properties": bundle, "additionalProperties": false,
		"patternProperties": schema{"^(_|x-|description$|owner$)": true}}
	return schema{
		"$schema":     "http://json-schema.org/draft-07/schema#",
		"title":       "Sluice rules",
		"description": "A list of rules of one kind, a bundle of such lists, or one rule.",
		"anyOf":       slices.Concat(lists, []any{ref("bundle")}, singles),
		"definitions": b.definitions,
	}
}

// selection returns the key and code that choose a shape, if any do.
func selection(s *shape) (selector *field, code int) {
	for _, choice := range []struct {
		field  field
		shapes []*shape
	}{
		{tokenStrategy, golangFlow}, {breakerStrategy, golangDegrade}, {metricType, golangParam},
		{systemMetric, golangSystem}, {intervalUnit, entityGateway},
	} {
		if code := slices.Index(choice.shapes, s); code >= 0 {
			return s.field(choice.field.key), code
		}
	}
	return nil, 0
}

func (b *schemaBuilder) rule(f *format) schema {
	var foreignKeys []string
	for name, k := range vocabulary.keys {
		if k.marks() != "" && k.marks() != f.kind || f == authorityFormat && slices.Contains(limitKeys, k) {
			foreignKeys = append(foreignKeys, name)
		}
	}
	var shapes []any
	for _, s := range f.java.family {
		shapes = append(shapes, b.object(f, s))
	}
	entity := schema{"required": []string{"rule"}, "properties": schema{"rule": ref(string(f.kind) + "-rule")}}
	return schema{"type": "object", "patternProperties": forbid(foreignKeys), "anyOf": append(shapes, entity)}
}

// forbid allows keys only as null. It is a pattern, so that editors don't offer them.
func forbid(names []string) schema {
	if len(names) == 0 {
		return schema{}
	}
	for _, name := range slices.Clone(names) {
		if lower := strings.ToLower(name); lower != name {
			names = slices.DeleteFunc(names, func(n string) bool { return n == lower })
		}
	}
	slices.Sort(names)
	return schema{"^(" + strings.Join(slices.Compact(names), "|") + ")$": ref("absent")}
}

// object describes a shape: a rule's, or with a nil format, a part's.
func (b *schemaBuilder) object(f *format, s *shape) schema {
	properties, needs := schema{}, []any{}
	selector, code := selection(s)
	for i := range s.fields {
		field := &s.fields[i]
		properties[field.name] = b.define(field.name, b.field(f, s, field))
		if field == selector {
			properties[field.name] = schema{"allOf": []any{properties[field.name], schema{"enum": []any{code, strconv.Itoa(code), nil}}}}
		}
		if field.has(required) || field == selector && code > 0 {
			needs = append(needs, needsOneOf(field.name, strings.ToUpper(field.name[:1])+field.name[1:]))
		}
	}
	object := schema{"type": "object", "properties": properties}
	if f != nil {
		var otherDialect, own []string
		isJava := !slices.ContainsFunc(s.fields, func(field field) bool { return f.golangOnly.has(field.key) })
		for name, k := range vocabulary.keys {
			if isJava && f.golangOnly.has(k) || !isJava && f.javaOnly.has(k) || s != javaGateway && k == intervalSec.key ||
				s == isolation && k.marks() == core.KindFlow {
				otherDialect = append(otherDialect, name)
			}
		}
		if s == bundledFlow {
			needs = append(needs, needsOneOf("adaptive", "priorities", "throttle", "retryBudget"))
		}
		if s == javaGateway {
			needs = append(needs, needsOneOf(intervalSec.name))
		}
		if f == systemFormat && isJava {
			for _, field := range s.fields {
				if field.has(marker) || field.key == adaptive.key {
					own = append(own, field.name)
				}
			}
			needs = append(needs, needsOneOf(own...))
		}
		object["patternProperties"] = forbid(otherDialect)
	}
	if len(needs) > 0 {
		object["allOf"] = needs
	}
	return object
}

func needsOneOf(names ...string) schema {
	var choices []any
	for _, name := range names {
		choices = append(choices, schema{"required": []string{name}})
	}
	return schema{"anyOf": choices}
}

// define stores a field's schema once, and refers to it.
func (b *schemaBuilder) define(name string, s schema) schema {
	for n := 1; ; n++ {
		id := name + "." + strconv.Itoa(n)
		if b.definitions[id] == nil {
			b.definitions[id] = s
		}
		if reflect.DeepEqual(b.definitions[id], s) {
			return ref(id)
		}
	}
}

func (b *schemaBuilder) field(f *format, s *shape, field *field) schema {
	var forms []any
	switch c := field.codec.(type) {
	case text:
		forms = []any{schema{"type": "string"}}
	case scalar:
		forms = []any{schema{"type": []string{"string", "number", "boolean"}}}
	case flag:
		forms = []any{schema{"type": "boolean"}, schema{"type": "string", "pattern": "^(true|false)$"}}
	case codes:
		var numbers []string
		for _, code := range c {
			forms = append(forms, schema{"const": json.RawMessage(code.json), "description": code.meaning})
			numbers = append(numbers, code.json)
		}
		if c[0].json[0] != '"' {
			forms = append(forms, schema{"type": "string", "pattern": "^(" + strings.Join(numbers, "|") + ")$"})
		}
	case texts:
		one := schema{"type": []string{"string", "number", "boolean"}}
		forms = []any{one, schema{"type": "array", "items": one}}
	case conditions:
		forms = []any{schema{"type": "object", "additionalProperties": schema{"type": []string{"string", "number", "boolean"}}}}
	case nested:
		forms = []any{b.object(nil, c.shape)}
	case list:
		if c.shape == envoyDescriptor { // it holds itself
			if b.definitions["descriptor"] == nil {
				b.definitions["descriptor"] = schema{}
				b.definitions["descriptor"] = b.object(nil, c.shape)
			}
			forms = []any{schema{"type": "array", "items": ref("descriptor")}}
			break
		}
		item := b.object(nil, c.shape)
		if c.skip != nil {
			item = schema{"anyOf": []any{item, schema{"type": "object", "required": []string{"items"}}}}
		}
		forms = []any{schema{"type": "array", "items": item}}
	default:
		numeric := schema{"type": "number"}
		if strings.Contains(c.want(), "whole") {
			numeric["type"] = "integer"
		}
		if f != nil {
			maps.Copy(numeric, bounds(f, s, field))
		}
		forms = []any{numeric, ref("quotedNumber")}
	}

	described := schema{"description": field.about, "anyOf": forms}
	if field.has(foreign) {
		described["description"] = field.about + " (Java Sentinel ignores it)"
	}
	if !field.has(required) {
		described["anyOf"] = append(forms, ref("absent"))
		if _, isNested := field.codec.(nested); field.index != nil && !isNested && !field.has(optional|additive) {
			if text, err := field.codec.write(new(encoder), field.in(s.defaults)); err == nil {
				described["default"] = json.RawMessage(text)
			}
		}
	}
	return described
}

// bounds finds a number's range by trying values in otherwise valid rules, so
// that the ranges stay declared in core alone.
func bounds(f *format, s *shape, target *field) schema {
	base := map[string]string{}
	for _, field := range s.fields {
		if _, isText := field.codec.(text); field.has(required) && isText {
			base[field.name] = `"x"`
		} else if choices, isCodes := field.codec.(codes); field.has(required) && isCodes {
			base[field.name] = choices[0].json
		} else if field.has(required) {
			base[field.name] = "1"
		}
	}
	if selector, code := selection(s); selector != nil {
		base[selector.name] = strconv.Itoa(code)
	} else if s == isolation {
		base[metricType.name] = "0"
	}
	grades := []string{"null"}
	if s.field(grade.key) != nil {
		grades = []string{"0", "1"}
	}
	accepts := func(n string) bool {
		return slices.ContainsFunc(grades, func(g string) bool {
			rule := fmt.Sprintf(`{%q:%s,%q:%s`, target.name, n, grade.name, g)
			for name, text := range base {
				if name != target.name {
					rule += fmt.Sprintf(",%q:%s", name, text)
				}
			}
			_, err := Decode([]byte(rule+"}"), WithKind(f.kind))
			return err == nil
		})
	}

	limits := schema{}
	switch {
	case accepts("-1"):
	case accepts("0"):
		limits["minimum"] = 0
	case accepts("1"):
		limits["minimum"] = 1
	}
	if accepts("1") && !accepts("2") {
		limits["maximum"] = 1
	}
	return limits
}
