// Package version says which build of Strobe this is.
package version

import "runtime/debug"

// Stamp is set by the Makefile, through the linker.
var Stamp string

// String returns the version, or "devel" if the build recorded none.
func String() string {
	if Stamp != "" {
		return Stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
