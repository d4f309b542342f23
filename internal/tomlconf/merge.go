package tomlconf

import (
	"errors"
	"reflect"
	"slices"

	"strobe/internal/smallsort"
)

// origin is a place in a file.
type origin struct {
	file *source
	path keyPath
}

func (o origin) with(step any) origin { return origin{o.file, o.path.with(step)} }

// merged is several tables as one, which remembers where each value came from.
type merged struct {
	tree    map[string]any
	origins map[string]origin
}

func (m *merged) add(from origin, table map[string]any) {
	if m.tree == nil {
		m.tree, m.origins = map[string]any{}, map[string]origin{}
	}
	m.mergeTable(nil, m.tree, from, table)
}

func (m *merged) mergeTable(path keyPath, into map[string]any, from origin, table map[string]any) {
	for key, value := range table {
		path, from := path.with(key), from.with(key)
		m.origins[path.id()] = from
		switch value := asTables(value).(type) {
		case map[string]any:
			sub, ok := into[key].(map[string]any)
			if !ok {
				sub = map[string]any{}
			}
			into[key] = sub
			m.mergeTable(path, sub, from, value)
		case []map[string]any:
			earlier, _ := into[key].([]map[string]any)
			for i := range value {
				m.origins[path.with(len(earlier)+i).id()] = from.with(i)
			}
			into[key] = append(earlier, value...)
		default:
			into[key] = value
		}
	}
}

// asTables gives a list of {tables} the type of one of [[tables]], which is the same in TOML.
func asTables(value any) any {
	list, _ := value.([]any)
	var tables []map[string]any
	for _, item := range list {
		table, ok := item.(map[string]any)
		if !ok {
			return value
		}
		tables = append(tables, table)
	}
	if tables == nil {
		return value
	}
	return tables
}

// bind fills target. A fault that no file has a key for is put down to name.
func (m *merged) bind(name string, b binder, target any) error {
	const mostReported = 10
	b.root = reflect.TypeOf(target).Elem()
	b.bind(nil, m.tree, reflect.ValueOf(target).Elem())
	var faults []*KeyError
	for _, fault := range b.faults[:min(len(b.faults), mostReported)] {
		faults = append(faults, m.locate(name, fault))
	}
	smallsort.Stable(faults, func(a, b *KeyError) int { return a.line - b.line })
	errs := make([]error, len(faults))
	for i, fault := range faults {
		errs[i] = fault
	}
	return errors.Join(errs...)
}

func (m *merged) locate(name string, fault *KeyError) *KeyError {
	for known := len(fault.path); known > 0; known-- {
		if from, ok := m.origins[fault.path[:known].id()]; ok {
			return from.file.blame(slices.Concat(from.path, fault.path[known:]), fault.err)
		}
	}
	return &KeyError{path: fault.path, err: fault.err, file: name}
}
