// Burner is the program of the test jobs. It uses a set amount of CPU time and
// memory, however busy the machine is, and then runs its arguments, if any, as
// a command. It prints the CPU seconds that it and that command used.
package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

func main() {
	cpu := flag.Duration("cpu", 0, "the CPU time to use")
	pause := flag.Duration("pause", 0, "the rest after each 10ms of it")
	megabytes := flag.Int("megabytes", 0, "the memory to fill first")
	until := flag.String("until", "", "a file to wait for, in place of the CPU time")
	flag.Parse()

	memory := make([]byte, *megabytes<<20)
	for i := 0; i < len(memory); i += os.Getpagesize() {
		memory[i] = 1
	}
	for used(syscall.RUSAGE_SELF) < *cpu || *until != "" && !exists(*until) {
		for end := used(syscall.RUSAGE_SELF) + 10*time.Millisecond; used(syscall.RUSAGE_SELF) < end; {
			continue
		}
		time.Sleep(*pause)
	}
	runtime.KeepAlive(memory)
	if flag.NArg() > 0 {
		cmd := exec.Command(flag.Arg(0), flag.Args()[1:]...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		if err := cmd.Run(); err != nil {
			panic(err)
		}
	}
	host, _ := os.Hostname()
	fmt.Println("getrusage", (used(syscall.RUSAGE_SELF) + used(syscall.RUSAGE_CHILDREN)).Seconds(), "on", host)
}

func used(who int) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(who, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
