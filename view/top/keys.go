package top

import (
	"cmp"
	"io"
	"regexp"
)

// key is what a terminal sends for one.
type key string

const (
	keyUp        key = "\x1b[A"
	keyDown      key = "\x1b[B"
	keyRight     key = "\x1b[C"
	keyLeft      key = "\x1b[D"
	keyHome      key = "\x1b[H"
	keyEnd       key = "\x1b[F"
	keyPageUp    key = "\x1b[5~"
	keyPageDown  key = "\x1b[6~"
	keyEscape    key = "\x1b"
	keyTab       key = "\t"
	keyEnter     key = "\r"
	keyInterrupt key = "\x03"
	keyEOF       key = "\x04"
	keySuspend   key = "\x1a"
	keyQuit      key = "\x1c"
)

var oneKey = regexp.MustCompile(`(?s)\x1b\[[0-9;]*[@-~]|\x1bO.|.`)

// readKeys sends keys until the input or done ends, and then closes the channel.
func readKeys(in io.Reader, keys chan<- key, done <-chan struct{}) {
	defer close(keys)
	// Terminals differ in what they send for these.
	variants := map[key]key{
		"\x1bOA": keyUp, "\x1bOB": keyDown, "\x1bOC": keyRight, "\x1bOD": keyLeft,
		"\x1bOH": keyHome, "\x1bOF": keyEnd, "\x1b[1~": keyHome, "\x1b[4~": keyEnd,
	}
	buffer := make([]byte, 256)
	for {
		n, err := in.Read(buffer)
		for _, text := range oneKey.FindAll(buffer[:n], -1) {
			select {
			case keys <- cmp.Or(variants[key(text)], key(text)):
			case <-done:
				return
			}
		}
		if err != nil {
			return
		}
	}
}
