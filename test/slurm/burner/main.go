// Burner is the program of the test jobs. It uses a set amount of CPU time and
// memory, however busy the machine is, and prints the CPU seconds that it used.
package main

import (
	"flag"
	"fmt"
	"os"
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
	for used() < *cpu || *until != "" && !exists(*until) {
		for end := used() + 10*time.Millisecond; used() < end; {
			continue
		}
		time.Sleep(*pause)
	}
	runtime.KeepAlive(memory)
	fmt.Println("getrusage", used().Seconds())
}

func used() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
