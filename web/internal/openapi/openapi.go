// Package openapi describes routes in OpenAPI 3.1.
package openapi

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"strobe/internal/urlquery"
	"strobe/internal/version"
	"strobe/metric"
	"strobe/query/remote/wire"
	"strobe/web/internal/route"
)

type object = map[string]any

// Describe returns the document, as JSON. cookie is the name of the session's.
func Describe(routes []route.Route, cookie string) ([]byte, error) {
	failure, err := schemaOf(reflect.TypeFor[wire.Failure]())
	if err != nil {
		return nil, err
	}
	paths := map[string]object{}
	for _, r := range routes {
		operation, err := describe(r, failure)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.Path, err)
		}
		if paths[r.Path] == nil {
			paths[r.Path] = object{}
		}
		paths[r.Path][strings.ToLower(r.Method)] = operation
	}
	return json.Marshal(object{
		"openapi":  "3.1.0",
		"info":     object{"title": "Strobe", "version": version.String()},
		"paths":    paths,
		"security": []object{{"token": []string{}}, {"munge": []string{}}, {"session": []string{}}},
		"components": object{"securitySchemes": object{
			"token":   object{"type": "http", "scheme": "bearer"},
			"munge":   object{"type": "http", "scheme": wire.MungeScheme},
			"session": object{"type": "apiKey", "in": "cookie", "name": cookie},
		}},
	})
}

var punctuation = regexp.MustCompile(`\W+`)

func describe(r route.Route, failure *jsonschema.Schema) (object, error) {
	content := object{"*/*": object{}}
	if r.Response != reflect.TypeFor[route.File]() {
		schema, err := schemaOf(r.Response)
		if err != nil {
			return nil, err
		}
		content = object{route.JSON: object{"schema": schema}}
		if r.Streams {
			content = object{route.JSONLines: object{"schema": object{"anyOf": []any{schema, failure}, "description": "One line"}}}
		}
	}
	parameters := []object{}
	for _, p := range urlquery.Params(r.Params) {
		parameters = append(parameters, describeParam(p, strings.Contains(r.Path, "{"+p.Name+"}")))
	}
	operation := object{
		"operationId": strings.Trim(punctuation.ReplaceAllString(strings.ToLower(r.Method)+"/"+strings.TrimPrefix(r.Path, wire.Prefix), "_"), "_"),
		"summary":     r.Summary, "parameters": parameters, "x-least-role": r.MinRole,
		"responses": object{
			"200":     object{"description": r.Summary, "content": content},
			"default": object{"description": "Why there is no answer", "content": object{route.JSON: object{"schema": failure}}},
		},
	}
	if r.MinRole == 0 {
		operation["security"] = []object{}
	}
	return operation, nil
}

func describeParam(p urlquery.Param, inPath bool) object {
	t := p.Type
	if t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	schema := &jsonschema.Schema{Type: "string", Minimum: p.Bound("min"), Maximum: p.Bound("max")}
	switch {
	case t == reflect.TypeFor[metric.Time]():
		schema.Format = "date-time"
	case t == reflect.TypeFor[time.Duration]():
		schema.Description = "A duration such as 100ms or 5m"
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
	default:
		schema.Type = map[reflect.Kind]string{reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Float64: "number"}[t.Kind()]
	}
	literal := func(text string) json.RawMessage {
		if schema.Type != "string" {
			return json.RawMessage(text)
		}
		quoted, _ := json.Marshal(text) // a string cannot fail
		return quoted
	}
	for choice := range strings.SplitSeq(p.Tag.Get("enum"), ",") {
		if choice != "" {
			schema.Enum = append(schema.Enum, literal(choice))
		}
	}
	if p.Default != "" {
		schema.Default = literal(p.Default)
	}
	if text, ok := p.Tag.Lookup("example"); ok {
		schema.Examples = []any{literal(text)}
	}
	if p.Type.Kind() == reflect.Slice && !p.HostList {
		schema = &jsonschema.Schema{Type: "array", Items: schema}
	}
	param := object{"name": p.Name, "in": "query", "required": p.Required || inPath, "description": p.Tag.Get("help"), "schema": schema}
	if inPath {
		param["in"] = "path"
	}
	return param
}

func schemaOf(t reflect.Type) (*jsonschema.Schema, error) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	special := map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[metric.Time](): {Type: "string", Format: "date-time"},
		reflect.TypeFor[wire.Column](): {Type: "array", Items: &jsonschema.Schema{Types: []string{"number", "string", "null"}}},
		reflect.TypeFor[[]byte]():      {Types: []string{"string", "null"}, ContentEncoding: "base64"},
	}
	addSelfEncoding(t, special, map[reflect.Type]bool{})
	schema, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: special})
	if err == nil {
		allowNilMaps(schema)
	}
	return schema, err
}

// addSelfEncoding finds the types within t whose JSON does not follow from their fields.
func addSelfEncoding(t reflect.Type, special map[reflect.Type]*jsonschema.Schema, seen map[reflect.Type]bool) {
	if seen[t] || special[t] != nil {
		return
	}
	seen[t] = true
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		addSelfEncoding(t.Elem(), special, seen)
	case t.Implements(reflect.TypeFor[json.Marshaler]()):
		special[t] = &jsonschema.Schema{}
		if kind == reflect.Slice {
			special[t].Types = []string{"array", "object", "string", "null"}
		}
	case t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		special[t] = &jsonschema.Schema{Type: "string"}
	case kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map:
		addSelfEncoding(t.Elem(), special, seen)
	case kind == reflect.Struct:
		for field := range t.Fields() {
			addSelfEncoding(field.Type, special, seen)
		}
	}
}

// allowNilMaps admits that encoding/json writes a nil map as null.
func allowNilMaps(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	if s.Type == "object" && s.AdditionalProperties != nil && s.AdditionalProperties.Not == nil {
		s.Type, s.Types = "", []string{"null", "object"}
	}
	allowNilMaps(s.Items)
	allowNilMaps(s.AdditionalProperties)
	for _, property := range s.Properties {
		allowNilMaps(property)
	}
}
