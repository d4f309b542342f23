package metric

import (
	"regexp"
	"sync"
)

// pattern is a regular expression that is compiled at its first use. So a program
// that never uses one, as strobed does not, leaves that package out.
type pattern struct {
	source   string
	once     sync.Once
	compiled *regexp.Regexp
}

func (p *pattern) regexp() *regexp.Regexp {
	p.once.Do(func() { p.compiled = regexp.MustCompile(p.source) })
	return p.compiled
}
