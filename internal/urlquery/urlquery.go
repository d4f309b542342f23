// Package urlquery converts between structs and the queries of URLs, strictly.
//
// A field's `param` tag has its name, and fields without one are left alone.
// Embedded structs lend their fields. A field may be a string, bool, int, float64,
// time.Duration or text marshaler; a pointer to one, which stays nil unless given;
// or a slice, which is given by repeating the name, or with `type:"hostlist"` as one
// host list. The tags `required`, `default`, `enum` (separated by commas), `min` and
// `max` constrain it, and `help` and `example` describe it. Those that kong has too
// mean the same there, so one struct can be both flags and parameters. A
// `paramdefault` is a default that flags do not have.
package urlquery

import (
	"cmp"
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

	"strobe/internal/hostlist"
)

// maxNodes is the most that a host list may stand for.
const maxNodes = 100_000

// Param is one parameter.
type Param struct {
	Name, Default      string
	Required, HostList bool
	reflect.StructField
}

// Params lists the parameters of a struct type.
func Params(t reflect.Type) []Param {
	var params []Param
	for _, field := range reflect.VisibleFields(t) {
		if name, ok := field.Tag.Lookup("param"); ok {
			p := Param{Name: name, Default: cmp.Or(field.Tag.Get("paramdefault"), field.Tag.Get("default")), HostList: field.Tag.Get("type") == "hostlist", StructField: field}
			_, p.Required = field.Tag.Lookup("required")
			params = append(params, p)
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
	if p.Default != "" && len(texts) == 0 {
		texts = []string{p.Default}
	}
	switch {
	case p.Required && (len(texts) == 0 || texts[0] == ""):
		return errors.New("it is required")
	case len(texts) > 1 && (field.Kind() != reflect.Slice || p.HostList):
		return errors.New("it is given more than once")
	case len(texts) == 1 && p.HostList:
		names, err := hostlist.Names(texts[0], maxNodes)
		field.Set(reflect.ValueOf(names))
		return err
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
		*target, err = strconv.ParseBool(text)
		if err != nil {
			return fmt.Errorf("%.40q is neither true nor false", text)
		}
	case *time.Duration:
		*target, err = time.ParseDuration(text)
		if err != nil || *target < 0 {
			return fmt.Errorf("%.40q is not a duration such as 100ms or 5m", text)
		}
	case *int:
		*target, err = strconv.Atoi(text)
		if err != nil {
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
		case field.IsZero() || p.HostList && field.Len() == 0:
		case p.HostList:
			values.Add(p.Name, hostlist.Format(field.Interface().([]string)))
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
