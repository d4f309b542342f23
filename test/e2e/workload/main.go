// Command workload does known things, for the end-to-end tests to measure.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func main() {
	amount := 0
	if len(os.Args) > 2 {
		amount = must(strconv.Atoi(os.Args[2]))
	}
	switch os.Args[1] {
	case "burn":
		burn(time.Duration(amount) * time.Millisecond)
	case "unwaited":
		signal.Ignore(syscall.SIGCHLD)
		child := exec.Command(os.Args[0], "burn", os.Args[2])
		child.Stdin, child.Stdout = os.Stdin, os.Stdout
		_ = child.Run() // the kernel discards the status
		burn(0)
	case "hold":
		hold(amount<<20, 0)
	case "fork":
		hold(amount<<20, 3)
	case "signals":
		reportSignals()
	default:
		log.Fatalf("no workload %q", os.Args[1])
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func awaitEndOfInput() { must(io.Copy(io.Discard, os.Stdin)) }

// burn uses CPU time, prints how much in microseconds, and stays until its input ends.
func burn(amount time.Duration) {
	for {
		var usage unix.Rusage
		must(0, unix.Getrusage(unix.RUSAGE_SELF, &usage))
		if used := time.Duration(usage.Utime.Nano() + usage.Stime.Nano()); used >= amount {
			fmt.Println(used.Microseconds())
			awaitEndOfInput()
			return
		}
	}
}

// hold keeps memory resident until its input ends, shared with some forked copies.
func hold(bytes, copies int) {
	must(unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_POPULATE))
	for range copies {
		// A copy has no runtime, so it makes only raw calls.
		pid, _, errno := syscall.RawSyscall(syscall.SYS_CLONE, uintptr(syscall.SIGCHLD), 0, 0)
		if errno != 0 {
			log.Fatal(errno)
		}
		if pid == 0 {
			_, _, _ = syscall.RawSyscall(syscall.SYS_READ, 0, 0, 1) // returns at the end of input
			_, _, _ = syscall.RawSyscall(syscall.SYS_EXIT_GROUP, 0, 0, 0)
		}
	}
	fmt.Println("holding")
	awaitEndOfInput()
}

// reportSignals prints each signal as it comes, and exits 3 at SIGUSR2.
func reportSignals() {
	caught := make(chan os.Signal, 16)
	signal.Notify(caught, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGXCPU)
	fmt.Println("ready")
	for sig := range caught {
		if sig == unix.SIGUSR2 {
			// Signals that are pending together arrive in numerical order.
			time.AfterFunc(100*time.Millisecond, func() { os.Exit(3) })
		} else {
			fmt.Println(unix.SignalName(sig.(syscall.Signal)))
		}
	}
}
