package reduce

import (
	"slices"

	"strobe/internal/tomlconf"
	"strobe/metric/appset"
)

func (p *Plan) compileAcross(r Rule) error {
	if len(r.Across) > 0 && r.Set != appset.Schema.Set {
		return tomlconf.Invalid("across", "names tags, which only set %s has", appset.Schema.Set)
	}
	for _, tag := range r.Across {
		if err := appset.CheckName(tag); err != nil {
			return tomlconf.Invalid("across", "%w", err)
		}
	}
	p.across = slices.Compact(slices.Sorted(slices.Values(r.Across)))
	return nil
}

// reducedInstance returns the instance of the row that a raw one goes into.
func (p *Plan) reducedInstance(raw string) string {
	if len(p.across) == 0 {
		return raw
	}
	name, tags := appset.Parse(raw)
	// A job has this on the nodes where another had the name first.
	delete(tags, appset.OwnerTag)
	for _, tag := range p.across {
		delete(tags, tag)
	}
	return appset.Instance(name, tags)
}
