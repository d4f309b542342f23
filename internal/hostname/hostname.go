// Package hostname tells what this host is called.
package hostname

import (
	"os"
	"strings"
)

// Short returns the host's name without its domain. Until boot has set one, it is "localhost".
func Short() string {
	host, _ := os.Hostname()
	if short, _, _ := strings.Cut(host, "."); short != "" && short != "(none)" {
		return short
	}
	return Unset
}

// Unset is the name of a host that has been given none.
const Unset = "localhost"
