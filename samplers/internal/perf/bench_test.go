package perf

import (
	"errors"
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"strobe/metric"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

// standIn counts a software event wherever a hardware one is asked for. The
// system calls and the interrupts between CPUs are real; the hardware's own
// delay is missing.
func standIn(open opener) opener {
	live := source.Env{Root: "/"}
	return func(_ source.Env, t target) (handle, error) {
		online, err := live.OnlineCPUs()
		if err != nil {
			return nil, err
		}
		// The CPUs of twoSockets alternate over those that we have.
		cpu := online[t.cpu/2%len(online)]
		return open(live, target{pmuType: unix.PERF_TYPE_SOFTWARE, config: [3]uint64{unix.PERF_COUNT_SW_DUMMY}, cpu: cpu})
	}
}

func BenchmarkSample(b *testing.B) {
	// run prefers the host's own source, and reports stand-in=1 if it lacks it.
	run := func(def source.Definition, config string, fallback func(*testing.B) source.Sampler) {
		b.Run(def.Name, func(b *testing.B) {
			env := sourcetest.Env(def, "/")
			if config != "" {
				env = configured(b, def, "/", config)
			}
			s, err := def.Open(env)
			switch {
			case err == nil:
				defer s.Close()
			case fallback == nil:
				b.Skip(err)
			default:
				s = fallback(b)
				defer b.ReportMetric(1, "stand-in")
			}
			var table metric.Table
			_ = s.Sample(&table) // the first reading sizes the buffers
			b.ReportAllocs()
			for b.Loop() {
				if err := s.Sample(&table); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(len(table.Rows)*len(table.Schema.Metrics)), "values")
		})
	}
	run(memoryBandwidth(directOpener), "", func(b *testing.B) source.Sampler {
		var channels []map[string]string
		for n := range 8 {
			channels = append(channels, intelChannel(n))
		}
		def := memoryBandwidth(standIn(directOpener))
		return openLive(b, def, sourcetest.Env(def, twoSockets(b, channels...)))
	})
	run(uncore(directOpener), countTSC, nil)
	run(perfSoftware(libraryOpener), "", nil)
	run(perfCore(libraryOpener), "", func(b *testing.B) source.Sampler {
		def := perfCore(standIn(libraryOpener))
		return openLive(b, def, sourcetest.Env(def, twoSockets(b)))
	})
	run(msr(), `registers = [{name = "tsc", address = 0x10, kind = "counter"}]`, func(b *testing.B) source.Sampler {
		return sourcetest.Open(b, msr(), hostWithRegisters(b))
	})
}

// BenchmarkCostToJobs shows what perf_software adds to the events that it counts.
func BenchmarkCostToJobs(b *testing.B) {
	for _, event := range []struct {
		name  string
		cause func(*testing.B)
	}{{"page_fault", causeFaults}, {"context_switch", causeSwitches}} {
		for _, counted := range []bool{false, true} {
			b.Run(fmt.Sprintf("%s/counted=%v", event.name, counted), func(b *testing.B) {
				if def := perfSoftware(libraryOpener); counted {
					openLive(b, def, sourcetest.Env(def, "/"))
				}
				onOwnThread(func() { event.cause(b) })
			})
		}
	}
}

// reportCPUTime reports this thread's time for each event, which other load
// on the machine changes little.
func reportCPUTime(b *testing.B, eventsPerRound int, round func()) {
	var start, end unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &start)
	for b.Loop() {
		round()
	}
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &end)
	b.ReportMetric(float64(end.Nano()-start.Nano())/float64(b.N*eventsPerRound), "cpu-ns/event")
}

func causeFaults(b *testing.B) {
	const pages = 256
	reportCPUTime(b, pages, faultPages(b, pages))
}

// causeSwitches passes a byte to and fro between two threads on one CPU.
func causeSwitches(b *testing.B) {
	var cpus unix.CPUSet
	var there, back [2]int
	if err := errors.Join(unix.SchedGetaffinity(0, &cpus), unix.Pipe(there[:]), unix.Pipe(back[:])); err != nil {
		b.Error(err)
		return
	}
	for cpu := 0; cpus.Count() > 1; cpu++ {
		cpus.Clear(cpu)
	}
	pin := func() {
		if err := unix.SchedSetaffinity(0, &cpus); err != nil {
			b.Error(err)
		}
	}
	go onOwnThread(func() {
		pin()
		defer unix.Close(there[0])
		defer unix.Close(back[1])
		for token := []byte{0}; ; {
			if n, _ := unix.Read(there[0], token); n <= 0 {
				return
			}
			_, _ = unix.Write(back[1], token)
		}
	})
	pin()
	defer unix.Close(there[1])
	defer unix.Close(back[0])
	token := []byte{0}
	reportCPUTime(b, 1, func() {
		_, _ = unix.Write(there[1], token)
		_, _ = unix.Read(back[0], token)
	})
}
