package cli

import (
	"reflect"
	"slices"

	"strobe/internal/hostname"
	"strobe/internal/tomlconf"
)

// loadSections reads some sections of an aggregator's file, if path is set. The
// others are not checked, as they may name keys that only the aggregator can read.
func loadSections(path string, wanted ...string) (file aggregatorFile, err error) {
	if path == "" {
		return file, nil
	}
	var fields []reflect.StructField
	for _, field := range reflect.VisibleFields(reflect.TypeOf(file)) {
		if section := field.Tag.Get("toml"); section != "" {
			if !slices.Contains(wanted, section) {
				field.Type = reflect.TypeFor[tomlconf.Ignored]()
			}
			fields = append(fields, reflect.StructField{Name: field.Name, Type: field.Type, Tag: field.Tag})
		}
	}
	fresh := func() any { return reflect.New(reflect.StructOf(fields)).Interface() }
	loaded := fresh()
	err = aggregatorLayers(path, fresh).Load(loaded)
	for i, field := range fields {
		if slices.Contains(wanted, field.Tag.Get("toml")) {
			reflect.ValueOf(&file).Elem().FieldByName(field.Name).Set(reflect.ValueOf(loaded).Elem().Field(i))
		}
	}
	return file, err
}

func aggregatorLayers(path string, scratch func() any) tomlconf.Layers {
	return tomlconf.Layers{Path: path, DropIns: "aggregate.conf.d", Host: hostname.Short(), NameTable: "aggregator", Scratch: scratch}
}
