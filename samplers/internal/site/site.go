// Package site holds the samplers through which a site adds values of its own,
// from files and from commands, with no Go code.
package site

import "strobe/samplers/internal/source"

// maxValues bounds instances times metrics in one set. A table takes memory for
// its nulls too.
const maxValues = 1 << 16

// Definitions returns the samplers of this package.
func Definitions() []source.Definition {
	return []source.Definition{file(), exec()}
}
