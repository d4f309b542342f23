package perf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"strobe/internal/testenv"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

const registers = `registers = [
	{name = "aperf", unit = "cycles", address = 0x10, kind = "counter"},
	{name = "margin", unit = "celsius", address = 0x20, bits = "22:16"},
	{name = "energy", unit = "joules", address = 0x30, bits = "0-31", kind = "counter", per = "socket", scale = 0.5},
]`

// writeRegisters makes a file that has values at the addresses 0x10, 0x20 and so on.
func writeRegisters(t testing.TB, root string, cpu int, values ...uint64) {
	content := make([]byte, 16*len(values)+8)
	for i, value := range values {
		binary.LittleEndian.PutUint64(content[16*(i+1):], value)
	}
	sourcetest.Write(t, root, map[string]string{fmt.Sprintf("dev/cpu/%d/msr", cpu): string(content)})
}

func hostWithRegisters(t testing.TB) source.Env {
	root := twoSockets(t)
	for cpu := range 4 {
		writeRegisters(t, root, cpu, 1<<63+uint64(cpu), 0x88ab_ffff, 0xdead<<32|0xffff_fff0)
	}
	return configured(t, msr(), root, registers)
}

func TestRegistersBitsAndWraps(t *testing.T) {
	env := hostWithRegisters(t)
	s := sourcetest.Open(t, msr(), env)
	r := sourcetest.MustSample(t, s)
	r.Expect("cpu1", map[string]string{"aperf_cycles": "9223372036854775809", "margin_celsius": "43", "energy_joules": ""})
	r.Expect("socket1", map[string]string{"aperf_cycles": "", "energy_joules": "2147483640"})
	sourcetest.ExpectNoAllocs(t, s)

	writeRegisters(t, env.Root, 2, 5, 0, 0x10)
	r = sourcetest.MustSample(t, s)
	r.Expect("cpu2", map[string]string{"aperf_cycles": "5", "margin_celsius": "0"})
	r.Expect("socket1", map[string]string{"energy_joules": "2147483656"})
	r.Expect("socket0", map[string]string{"energy_joules": "2147483640"})

	writeRegisters(t, env.Root, 2, 6, 0)
	r = sourcetest.Sample(t, s)
	testenv.WantError(t, r.Err, "dev/cpu/2/msr: register 0x30")
	r.Expect("cpu2", map[string]string{"aperf_cycles": "6"})
	r.Expect("socket1", map[string]string{"energy_joules": ""})
	sourcetest.ExpectNoAllocs(t, s)

	// Any number of wraps may have been missed, so the counter starts again.
	writeRegisters(t, env.Root, 2, 7, 0, 0x14)
	sourcetest.MustSample(t, s).Expect("socket1", map[string]string{"energy_joules": fmt.Sprint(source.RestartValue / 2)})
}

func TestASocketIsReadThroughACPUThatIsOnline(t *testing.T) {
	env := hostWithRegisters(t)
	env.Filter.Exclude = []source.Pattern{"cpu[01]", "socket0"}
	s := sourcetest.Open(t, msr(), env)
	sourcetest.MustSample(t, s)
	writeRegisters(t, env.Root, 3, 0, 0, 0x10)
	sourcetest.Write(t, env.Root, map[string]string{cpuDir + "online": "0-1,3"})
	rescan(t, s)
	r := sourcetest.MustSample(t, s)
	r.Expect("socket1", map[string]string{"energy_joules": "2147483656"})
	if !slices.Equal(r.Instances(), []string{"socket1", "cpu3"}) {
		t.Errorf("instances %q", r.Instances())
	}
	for _, row := range s.(*msrSampler).rows {
		if flags, err := unix.FcntlInt(uintptr(row.device.fd), unix.F_GETFL, 0); err != nil || flags&unix.O_ACCMODE != unix.O_RDONLY {
			t.Errorf("%s is open with flags %#o: %v", row.device.path, flags, err)
		}
	}
}

func TestRegistersThatCannotBeOpened(t *testing.T) {
	for want, env := range map[string]source.Env{
		"[[samplers.msr.registers]]": sourcetest.Env(msr(), "/"),
		"dev/cpu/0/msr":              configured(t, msr(), twoSockets(t), registers),
	} {
		_, err := msr().Open(env)
		testenv.WantError(t, err, want)
		if !errors.Is(err, source.ErrAbsent) {
			t.Errorf("%v is not Absent", err)
		}
	}

	env := hostWithRegisters(t)
	err := os.Chmod(filepath.Dir(env.Root), 0o755)
	for cpu := range 4 {
		err = errors.Join(err, os.Chmod(env.Path(fmt.Sprintf("dev/cpu/%d/msr", cpu)), 0))
	}
	if err != nil {
		t.Fatal(err)
	}
	expectBlocked(t, openUnprivileged(t, msr(), env), "CAP_SYS_RAWIO")
}
