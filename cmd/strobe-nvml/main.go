// Command strobe-nvml reads NVIDIA GPUs for strobed, and has it let go of them for a reset.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"strobe/internal/version"
	"strobe/samplers/gpurelease"
	"strobe/samplers/gpus"
	"strobe/samplers/nvml"
)

const usage = `Usage: strobe-nvml release [--gpu ADDRESS]... COMMAND [ARGUMENT...]
       strobe-nvml check | list | read ADDRESS

Reads NVIDIA GPUs through NVML. strobed starts one for each GPU.

Commands:
  release  Run a command while Strobe has no GPU open, as a reset or a change of MIG mode needs. Only the superuser may.
             --gpu ADDRESS  Let go only of the GPU at this PCI address. It may be repeated.
             --root DIR     The [node] root of strobed, if that is not /.
  check    Say why NVML cannot be used here, if so.
  list     Print the GPUs' PCI addresses.
  read     Print a reading of one GPU for each line of input.

Flags:
  --version   Print the version.
  -h, --help  Show this help.

Examples:
  strobe-nvml release nvidia-smi --gpu-reset
  strobe-nvml release --gpu 0000:07:00.0 nvidia-smi -i 0000:07:00.0 -mig 1
  echo | strobe-nvml read 0000:07:00.0
`

type usageError struct{ error }

func main() {
	debug.SetGCPercent(25) // the first collection is then at 1 MiB, not 4
	err := run(os.Args[1:])
	if ended, ok := errors.AsType[*exec.ExitError](err); ok {
		if status, ok := ended.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			os.Exit(128 + int(status.Signal()))
		}
		os.Exit(ended.ExitCode())
	}
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(usage)
	case errors.As(err, new(usageError)):
		fmt.Fprintf(os.Stderr, "strobe-nvml: %v; see strobe-nvml --help\n", err)
		os.Exit(2)
	case err != nil:
		fmt.Fprintln(os.Stderr, "strobe-nvml:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 0 {
		return usageError{errors.New("name a command")}
	}
	switch name, rest := args[0], args[1:]; {
	case name == "release":
		return release(rest)
	case name == "-h" || name == "--help" || len(rest) > 0 && (rest[0] == "-h" || rest[0] == "--help"):
		return flag.ErrHelp
	case name == "read" && len(rest) == 1:
		address, err := parseAddress(rest[0])
		if err != nil {
			return usageError{err}
		}
		return nvml.Serve(address, os.Stdin, os.Stdout)
	case name == "read":
		return usageError{errors.New("read takes one PCI address")}
	case name != "check" && name != "list" && name != "--version":
		return usageError{fmt.Errorf("there is no command %q", name)}
	case len(rest) > 0:
		return usageError{fmt.Errorf("unexpected argument %q", rest[0])}
	case name == "check":
		return nvml.Check()
	case name == "list":
		addresses, err := nvml.List()
		for _, address := range addresses {
			fmt.Println(address)
		}
		return err
	}
	fmt.Println("strobe-nvml", version.String())
	return nil
}

func parseAddress(text string) (string, error) {
	address, ok := gpus.ParseAddress(text)
	if !ok {
		return "", fmt.Errorf("%q is not a PCI address such as 0000:07:00.0", text)
	}
	return address, nil
}

func release(args []string) error {
	var addresses []string
	flags := flag.NewFlagSet("release", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	root := flags.String("root", "/", "")
	flags.Func("gpu", "", func(text string) error {
		address, err := parseAddress(text)
		addresses = append(addresses, address)
		return err
	})
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return err
	} else if err != nil {
		return usageError{errors.New(strings.Replace(err.Error(), " -", " --", 1))}
	}
	if flags.NArg() == 0 {
		return usageError{errors.New("release needs a command to run")}
	}
	if err := checkListed(*root, addresses); err != nil {
		return err
	}
	withdraw, err := gpurelease.Request(*root, addresses)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("release needs the superuser: %w", err)
	} else if err != nil {
		return err
	}
	defer withdraw()
	if left := gpurelease.AwaitReaders(addresses, 10*time.Second); len(left) > 0 {
		fmt.Fprintf(os.Stderr, "strobe-nvml: processes %v have not let go, and may be stuck in the driver\n", left)
	}
	// The terminal sends these to the command too, and the GPUs must stay free until it has ended.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGQUIT)
	command := exec.Command(flags.Arg(0), flags.Args()[1:]...)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	return command.Run()
}

// checkListed catches a mistyped address, where the driver lists its GPUs.
func checkListed(root string, addresses []string) error {
	dir := filepath.Join(root, "proc/driver/nvidia/gpus")
	listed, _ := os.ReadDir(dir)
	for _, address := range addresses {
		if _, err := os.Stat(filepath.Join(dir, address)); err != nil && len(listed) > 0 {
			return fmt.Errorf("there is no GPU %s in %s", address, dir)
		}
	}
	return nil
}
