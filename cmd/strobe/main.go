// Command strobe aggregates, stores, queries and scores what strobed samples.
package main

import (
	"os"
	"runtime"

	"strobe/cli"
)

// Only a call from init keeps main on the main thread, where `strobe run` must
// wait for its command's orphans.
func init() { runtime.LockOSThread() }

func main() { os.Exit(cli.Main(os.Args[1:])) }
