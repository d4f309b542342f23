// Command strobed samples one node and sends the rows to an aggregator.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"strobe/daemon"
	"strobe/internal/hostname"
	"strobe/internal/logging"
	"strobe/internal/version"
)

const usage = `Usage: strobed [--config FILE] [--check [--host NAME]]

Samples this node on ticks that all nodes share, and sends the rows to an aggregator.
SIGHUP reloads the configuration.

Flags:
  --config FILE  The configuration (default ` + daemon.DefaultConfigFile + `), and *.toml in conf.d beside it.
  --check        Only validate it.
  --host NAME    Validate it as the host of that name would.
  --version      Print the version.
  -h, --help     Show this help.

Examples:
  strobed --config /etc/strobe/strobed.toml --check
  strobed --config /dev/null     # all defaults: every second, to 127.0.0.1:7411
`

// flagWording spells flags with two dashes, as the help does.
var flagWording = strings.NewReplacer("flag provided but not defined: -", "unknown flag --", "argument: -", "argument: --")

func main() {
	flags := flag.NewFlagSet("strobed", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	path := flags.String("config", daemon.DefaultConfigFile, "")
	check := flags.Bool("check", false, "")
	host := flags.String("host", "", "")
	showVersion := flags.Bool("version", false, "")
	err := flags.Parse(os.Args[1:])
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	} else if err == nil && *host != "" && !*check {
		err = errors.New("--host goes with --check; to rename this node, set [node] name")
	}
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(usage)
	case err != nil:
		fmt.Fprintf(os.Stderr, "strobed: %s; see strobed --help\n", flagWording.Replace(err.Error()))
		os.Exit(2)
	case *showVersion:
		fmt.Println("strobed", version.String())
	case *check:
		_, err := daemon.LoadConfigFor(*path, cmp.Or(*host, hostname.Short()))
		exitOn(err)
		fmt.Println(*path, "is valid")
	default:
		exitOn(run(*path))
	}
}

func run(path string) error {
	shrinkRuntime()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	// A log reader that goes must not take the daemon with it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return daemon.Run(ctx, path, reload, logging.New(os.Stderr, slog.LevelInfo))
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "strobed:", err)
		os.Exit(1)
	}
}

// timerSlack lengthens the sleeps of Go's monitor thread, which otherwise wakes every 70 µs while
// a source is being read. Ticks come from a timerfd, which has no slack. The unit sets the same.
const timerSlack = 300 * time.Microsecond

// shrinkRuntime sizes Go's runtime for a daemon that is nearly always idle.
// The runtime sets up state for every CPU before main, and never returns it, so
// the only way to a small GOMAXPROCS is to start again with one.
func shrinkRuntime() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25) // the first collection is then at 1 MiB, not 4
	}
	if os.Getenv("GOMAXPROCS") != "" {
		return
	}
	if self, err := os.Executable(); err == nil && os.Unsetenv("GOMAXPROCS") == nil {
		runtime.LockOSThread() // the slack is this thread's, until all others have inherited it
		defer runtime.UnlockOSThread()
		// If these fail, the daemon is only larger and a little busier.
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(timerSlack), 0, 0, 0)
		_ = syscall.Exec(self, os.Args, append(os.Environ(), "GOMAXPROCS=1"))
	}
}
