package cli

import (
	"crypto/tls"
	"reflect"
	"slices"

	"strobe/aggregate"
	"strobe/internal/hostname"
	"strobe/internal/prom"
	"strobe/internal/suggest"
	"strobe/internal/tomlconf"
	"strobe/metric/selfset"
	"strobe/samplers"
	"strobe/web"
)

// aggregatorFile adds what package aggregate does not know of: HTTP, and the samplers.
type aggregatorFile struct {
	aggregate.Config
	HTTP web.Config `toml:"http"`
}

func (f *aggregatorFile) Validate() error {
	if err := f.Config.Validate(); err != nil {
		return err
	}
	if f.HTTP.Listen != "" && f.HTTP.Cert != "" && f.HTTP.Key != "" {
		if _, err := tls.LoadX509KeyPair(f.HTTP.Cert, f.HTTP.Key); err != nil {
			return tomlconf.Invalid("http.cert", "cannot be used with its key: %w", err)
		}
	}
	sampled := samplers.Names()
	for i, rule := range f.Reduce {
		if !slices.Contains(sampled, rule.Set) {
			return tomlconf.InvalidIn("reduce", i, "set", "no sampler has the set %q; the nearest is %q", rule.Set, suggest.Nearest(rule.Set, sampled))
		}
		if slices.Contains(sampled, rule.Name) {
			return tomlconf.InvalidIn("reduce", i, "name", "is the set that the rule writes, and nodes sample %q; try \"%s_%ds\"",
				rule.Name, rule.Name, int(rule.Window.Seconds()))
		}
	}
	for i, p := range f.Policy {
		// Any other set may be a reduction of a lower tier's, and its columns are unknown here.
		if near := suggest.Nearest(p.Set, sampled); f.Upstream != nil && near != p.Set && p.Set != selfset.Aggregator.Set {
			return tomlconf.InvalidIn("policy", i, "set", "no sampler has the set %q, and a relay sees no reductions; the nearest is %q", p.Set, near)
		}
		if p.Boost == nil {
			continue
		}
		for _, set := range p.Boost.Sets {
			if !slices.Contains(sampled, set) {
				return tomlconf.InvalidIn("policy", i, "boost", "no sampler has the set %q; the nearest is %q", set, suggest.Nearest(set, sampled))
			}
		}
	}
	return nil
}

func loadAggregator(path string) (aggregatorFile, error) {
	fresh := func() *aggregatorFile { return &aggregatorFile{Config: aggregate.DefaultConfig()} }
	file := fresh()
	err := aggregatorLayers(path, func() any { return fresh() }).Load(file)
	// Keeping the latest rows costs memory, and is of use only with a port to show them on.
	if file.HTTP.Listen == "" {
		file.Metrics = nil
	} else if file.Metrics == nil {
		file.Metrics = new(prom.DefaultConfig())
	}
	return *file, err
}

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
