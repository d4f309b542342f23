package perf

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"strobe/internal/testenv"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

const countTSC = `events = [{name = "tsc", unit = "cycles", pmu = "msr", event = "tsc", per = "cpu"}]`

// openLive skips where the hardware or the privilege is lacking.
func openLive(t testing.TB, def source.Definition, env source.Env) source.Sampler {
	t.Helper()
	s, err := def.Open(env)
	var blocked *source.BlockedError
	if errors.Is(err, source.ErrAbsent) || errors.As(err, &blocked) {
		t.Skipf("%s cannot run on this machine: %v", def.Name, err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// onOwnThread runs f on a thread that ends with it, so f may change the thread.
func onOwnThread(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		f()
	}()
	<-done
}

func openUnprivileged(t *testing.T, def source.Definition, env source.Env) (err error) {
	onOwnThread(func() {
		const nobody = 65534
		// The raw call changes this thread alone. It fails if we are not root anyway.
		_, _, _ = unix.RawSyscall(unix.SYS_SETRESUID, nobody, nobody, nobody)
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]); err != nil {
			t.Error(err)
		}
		var s source.Sampler
		s, err = def.Open(env)
		if err == nil {
			s.Close()
		}
	})
	return err
}

func expectBlocked(t *testing.T, err error, fix string) {
	t.Helper()
	var blocked *source.BlockedError
	if !errors.As(err, &blocked) || !strings.Contains(blocked.Fix, fix) {
		t.Errorf("got %v, want to be blocked with the fix %s", err, fix)
	}
}

func total(r *sourcetest.Result, name string) (sum float64) {
	for _, instance := range r.Instances() {
		value, _ := r.Value(instance, name).Float()
		sum += value
	}
	return sum
}

// faultPages returns a function that causes a minor fault on each of some pages.
func faultPages(t testing.TB, pages int) func() {
	size := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, pages*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	_ = unix.Madvise(memory, unix.MADV_NOHUGEPAGE) // fails on kernels that have no huge pages
	return func() {
		for page := range pages {
			memory[page*size] = 1
		}
		if err := unix.Madvise(memory, unix.MADV_DONTNEED); err != nil {
			t.Error(err)
		}
	}
}

func TestLiveSoftwareEventsSeeOurWork(t *testing.T) {
	def := perfSoftware(libraryOpener)
	s := openLive(t, def, sourcetest.Env(def, "/"))
	const pages, sleeps = 20000, 50
	fault := faultPages(t, pages)
	before := sourcetest.MustSample(t, s)
	fault()
	for range sleeps {
		time.Sleep(time.Millisecond)
	}
	rescan(t, s)
	after := sourcetest.MustSample(t, s)
	for name, least := range map[string]float64{"minor_fault_events": pages, "context_switch_events": sleeps} {
		if got := total(after, name) - total(before, name); got < least {
			t.Errorf("%s rose by %v, want at least %v", name, got, least)
		}
	}
}

func TestLiveCoreEventsCount(t *testing.T) {
	def := perfCore(libraryOpener)
	s := openLive(t, def, sourcetest.Env(def, "/"))
	const pages = 1000
	faultPages(t, pages)()
	if got := total(sourcetest.MustSample(t, s), "retired_instructions"); got < pages {
		t.Errorf("%v instructions served %d page faults", got, pages)
	}
}

func TestLiveTSCKeepsPaceWithTheClock(t *testing.T) {
	def := uncore(directOpener)
	s := openLive(t, def, configured(t, def, "/", countTSC))
	info, err := os.ReadFile("/proc/cpuinfo")
	_, line, _ := strings.Cut(string(info), "bogomips")
	var bogomips float64
	if _, scanErr := fmt.Sscanf(strings.TrimSpace(line), ": %f", &bogomips); err != nil || scanErr != nil {
		t.Fatal(err, scanErr)
	}
	hz := bogomips / 2 * 1e6 // x86 derives the figure from the TSC's rate

	// Each read lies between two clock readings, so load only widens the bounds.
	outerStart := time.Now()
	before := sourcetest.MustSample(t, s)
	innerStart := time.Now()
	time.Sleep(100 * time.Millisecond)
	inner := time.Since(innerStart)
	after := sourcetest.MustSample(t, s)
	outer := time.Since(outerStart)
	for _, cpu := range after.Instances() {
		from, _ := before.Value(cpu, "tsc_cycles").Float()
		to, _ := after.Value(cpu, "tsc_cycles").Float()
		if seconds := (to - from) / hz; seconds < 0.99*inner.Seconds() || seconds > 1.01*outer.Seconds() {
			t.Errorf("%s counted %v s, while %v to %v passed", cpu, seconds, inner, outer)
		}
	}
}

func TestLiveDenialNamesTheFix(t *testing.T) {
	level, _ := source.ReadString("/proc/sys/kernel/perf_event_paranoid")
	if paranoia, _ := source.ParseInt([]byte(level)); paranoia < 1 {
		t.Skipf("perf_event_paranoid is %q, so nobody is denied", level)
	}
	software := perfSoftware(libraryOpener)
	expectBlocked(t, openUnprivileged(t, software, sourcetest.Env(software, "/")), "CAP_PERFMON")
	raw := uncore(directOpener)
	env := configured(t, raw, "/", `events = [{name = "a", pmu = "software", event = "config=3"}]`)
	expectBlocked(t, openUnprivileged(t, raw, env), "perf_event_paranoid")
}

func TestACopiedRootOpensNothingOnThisKernel(t *testing.T) {
	// Type 1, event 3 would open here: it counts context switches.
	root := twoSockets(t, pmuFiles("uncore_imc_0", 1, "cpumask 0", "events/cas_count_read event=3", "events/cas_count_write event=3"))
	check := func() {
		for _, def := range Definitions() {
			env := sourcetest.Env(def, root)
			switch def.Name {
			case msrSet:
				continue
			case uncoreSet:
				env = configured(t, def, root, `events = [{name = "a", pmu = "uncore_imc_0", event = "cas_count_read"}]`)
			}
			_, err := def.Open(env)
			testenv.WantError(t, err, "is a copy")
			if !errors.Is(err, source.ErrAbsent) {
				t.Errorf("%s: %v is not Absent", def.Name, err)
			}
		}
	}
	check()
	// A live proc does not make the sys beside it any less of a copy.
	if err := os.Symlink("/proc", root+"/proc"); err != nil {
		t.Fatal(err)
	}
	check()
}
