// Package urlquery converts between structs and the queries of URLs, strictly.
//
// A field's `param` tag has its name, and then ",required" if it is. Embedded
// structs lend their fields. A field may be a string, bool, int, float64,
// time.Duration or text marshaler; a pointer to one, which stays nil unless
// given; or a slice, which is given by repeating the name. The tags `default`,
// `enum` (separated by commas), `min` and `max` constrain it, and `help` and
// `example` describe it.
package urlquery

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Param is one parameter.
type Param struct {
	Name     string
	Required bool
	reflect.StructField
}

// Params lists the parameters of a struct type.
func Params(t reflect.Type) []Param {
	var params []Param
	for _, field := range reflect.VisibleFields(t) {
		if tag, ok := field.Tag.Lookup("param"); ok {
			name, required := strings.CutSuffix(tag, ",required")
			params = append(params, Param{Name: name, Required: required, StructField: field})
		}
	}
	return params
}

// Decode fills the struct that target points to.
func Decode(values url.Values, target any) error {
	into := reflect.ValueOf(target).Elem()
	names := []string{}
	for _, p := range Params(into.Type()) {
		names = append(names, p.Name)
		if err := p.decode(values[p.Name], into.FieldByIndex(p.Index)); err != nil {
			return fmt.Errorf("parameter %s: %w", p.Name, err)
		}
	}
	for name := range values {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no parameter %.40q; this route takes %v", name, names)
		}
	}
	return nil
}

func (p Param) decode(texts []string, field reflect.Value) error {
	if fallback, ok := p.Tag.Lookup("default"); ok && len(texts) == 0 {
		texts = []string{fallback}
	}
	switch {
	case p.Required && (len(texts) == 0 || texts[0] == ""):
		return errors.New("it is required")
	case len(texts) > 1 && field.Kind() != reflect.Slice:
		return errors.New("it is given more than once")
	}
	for _, text := range texts {
		if choices := p.Tag.Get("enum"); choices != "" && !slices.Contains(strings.Split(choices, ","), text) {
			return fmt.Errorf("%.40q is not one of %s", text, choices)
		}
		value := field
		switch field.Kind() {
		case reflect.Slice:
			field.Set(reflect.Append(field, reflect.Zero(field.Type().Elem())))
			value = field.Index(field.Len() - 1)
		case reflect.Pointer:
			field.Set(reflect.New(field.Type().Elem()))
			value = field.Elem()
		}
		if err := p.parse(text, value); err != nil {
			return err
		}
	}
	return nil
}

func (p Param) parse(text string, value reflect.Value) (err error) {
	switch target := value.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case *string:
		*target = text
	case *bool:
		if *target, err = strconv.ParseBool(text); err != nil {
			return fmt.Errorf("%.40q is neither true nor false", text)
		}
	case *time.Duration:
		*target, err = time.ParseDuration(text)
		if err != nil || *target < 0 {
			return fmt.Errorf("%.40q is not a duration such as 100ms or 5m", text)
		}
	case *int:
		if *target, err = strconv.Atoi(text); err != nil {
			return fmt.Errorf("%.40q is not a whole number", text)
		}
		return p.checkRange(float64(*target))
	case *float64:
		*target, err = strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(*target) || math.IsInf(*target, 0) {
			return fmt.Errorf("%.40q is not a number", text)
		}
		return p.checkRange(*target)
	default:
		panic("urlquery: a parameter cannot have type " + value.Type().String())
	}
	return nil
}

// Bound returns the tag "min" or "max", or nil if p has none.
func (p Param) Bound(tag string) *float64 {
	if x, err := strconv.ParseFloat(p.Tag.Get(tag), 64); err == nil {
		return &x
	}
	return nil
}

func (p Param) checkRange(x float64) error {
	if least := p.Bound("min"); least != nil && x < *least {
		return fmt.Errorf("it must be at least %s", p.Tag.Get("min"))
	}
	if most := p.Bound("max"); most != nil && x > *most {
		return fmt.Errorf("it may be at most %s", p.Tag.Get("max"))
	}
	return nil
}

// Encode is the inverse of Decode. It leaves out the fields that are zero.
func Encode(source any) url.Values {
	from, values := reflect.ValueOf(source), url.Values{}
	for _, p := range Params(from.Type()) {
		switch field := from.FieldByIndex(p.Index); {
		case field.IsZero():
		case field.Kind() == reflect.Slice:
			for _, item := range field.Seq2() {
				values.Add(p.Name, fmt.Sprint(item))
			}
		default:
			values.Add(p.Name, fmt.Sprint(reflect.Indirect(field)))
		}
	}
	return values
}
