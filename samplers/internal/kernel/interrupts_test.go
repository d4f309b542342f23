package kernel

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"strobe/internal/testenv"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

const interruptsExample = `           CPU0       CPU8
  0:         44          0   IO-APIC   2-edge      timer
 98:          1         20   IR-PCI-MSI 524288-edge      nvme0q1
 99:        300       4000   IR-PCI-MSI 524289-edge      nvme0q2
LOC:       1000       2000   Local timer interrupts
RES:          5          6   Rescheduling interrupts
ERR:          9
`

func TestLiveInterrupts(t *testing.T) {
	online := testenv.Must(source.Env{Root: "/"}.OnlineCPUs())
	expectBetween(t, interrupts(), func() map[[2]string]float64 {
		found := map[[2]string]float64{}
		for label, line := range testenv.Must(testenv.Must(procfs.Self()).Interrupts()) {
			_, numbered := source.ParseUint([]byte(label))
			for i, text := range line.Values {
				count, cpu := testenv.Must(strconv.ParseFloat(text, 64)), fmt.Sprint("cpu", online[i])
				if numbered {
					found[[2]string{cpu, "device_events"}] += count
					continue
				}
				found[[2]string{"system/" + label, "system_events"}] += count
				if line.Info != "" {
					found[[2]string{cpu, "system_events"}] += count
				}
			}
		}
		return found
	})
}

func TestInterruptsByCPUAndBySource(t *testing.T) {
	env := sourcetest.Env(interrupts(), sourcetest.Tree(t, examples()["interrupts"]))
	env.Filter.Exclude = []source.Pattern{"system/RES"}
	r := sourcetest.MustSample(t, sourcetest.Open(t, interrupts(), env))
	r.ExpectInstances("cpu0", "cpu8", "device/timer", "device/nvme0q", "system/LOC", "system/ERR")
	r.Expect("cpu0", values{"device_events": "345", "system_events": "1005"})
	r.Expect("cpu8", values{"device_events": "4020", "system_events": "2006"})
	r.Expect("device/nvme0q", values{"device_events": "4321", "system_events": ""})
	r.Expect("system/ERR", values{"system_events": "9"})
}

func TestDeviceNames(t *testing.T) {
	for description, want := range (values{
		"  IR-PCI-MSI 524289-edge      mlx5_comp17@pci:0000:3b:00.0": "mlx5_comp@pci:0000:3b:00.0",
		"   PCI-MSI-edge      eth0-TxRx-12":                          "eth0-TxRx",
		"   PCI-MSI-edge      eth0":                                  "eth0",
		"  IO-APIC   1-edge      i8042":                              "i8042",
		"  IO-APIC  16-fasteoi   ehci_hcd:usb1, uhci_hcd:usb3":       "ehci_hcd:usb1",
		"  IR-PCI-MSI 1-edge      hfi1_0 kctxt3":                     "hfi1_0 kctxt",
		"     GICv3  27 Level     arch_timer":                        "arch_timer",
		"  PCI-MSIX-0000:00:02.0    1-edge      virtio1-req.0":       "virtio1-req",
		"": "other",
	}) {
		if got := string(appendDeviceName(nil, []byte(description))); got != want {
			t.Errorf("%q belongs to %q, want %q", description, got, want)
		}
	}
}

func TestInterruptsAcrossWrapsHotplugAndGarbage(t *testing.T) {
	root := sourcetest.Tree(t, values{"proc/interrupts": ""})
	s := open(t, interrupts(), root)
	for i, step := range []struct {
		content, cpu0, local string
		rows                 int
		fails                bool
	}{
		{"CPU0 CPU1\n1: 1 1  chip  a\nLOC: 100 4294967290 Local\n", "100", "4294967390", 4, false},
		// After a wrap, and whenever CPUs change, the sum falls as in a reset.
		{"CPU0 CPU1\nLOC: 110 4 Local\n", "110", "1000000", 3, false},
		{"CPU0 CPU1\nLOC: 150 44 Local\n", "150", "1000080", 3, false},
		{"CPU0 CPU1 CPU2\nLOC: 160 54 900000 Local\n", "160", "1000000", 4, false},
		{"CPU0 CPU1 CPU2\nLOC: 170 x 900010 Local\n", "", "", 4, true},
		{"CPU0 CPU1 CPU2\nLOC: 180 74 900020 Local\n1: 1\n", "180", "1000060", 5, true},
		{"CPU0\nLOC: 190 Local\n", "190", "1000000", 2, false},
	} {
		sourcetest.Write(t, root, values{"proc/interrupts": step.content})
		r := sourcetest.Sample(t, s)
		if (r.Err != nil) != step.fails || len(r.Rows) != step.rows {
			t.Errorf("step %d: instances %q, error %v", i, r.Instances(), r.Err)
		}
		r.Expect("cpu0", values{"system_events": step.cpu0})
		r.Expect("system/LOC", values{"system_events": step.local})
	}
}

// manyInterrupts writes a file in which every count is 3.
func manyInterrupts(t testing.TB, cpus, lines int, name func(line int) string) string {
	var text strings.Builder
	for cpu := range cpus {
		fmt.Fprintf(&text, "CPU%-8d", cpu)
	}
	counts := strings.Repeat("          3", cpus)
	for line := range lines {
		fmt.Fprintf(&text, "\n%4d:%s  IR-PCI-MSI %d-edge      %s", line, counts, line, name(line))
	}
	fmt.Fprintf(&text, "\n LOC:%s   Local timer interrupts\n", counts)
	return sourcetest.Tree(t, values{"proc/interrupts": text.String()})
}

func nvmeQueue(line int) string { return fmt.Sprintf("nvme%dq%d", line/256, line%256) }

func TestInterruptLinesOfThousandsOfCPUsAreReadWhole(t *testing.T) {
	r := sourcetest.MustSample(t, open(t, interrupts(), manyInterrupts(t, 8192, 2, nvmeQueue)))
	r.Expect("cpu8191", values{"device_events": "6", "system_events": "3"})
	r.Expect("device/nvme0q", values{"device_events": fmt.Sprint(8192 * 6)})
}

func TestInterruptRowsStayFewOnALargeNode(t *testing.T) {
	r := sourcetest.MustSample(t, open(t, interrupts(), manyInterrupts(t, 256, 2048, nvmeQueue)))
	r.Expect("cpu255", values{"device_events": "6144", "system_events": "3"})
	r.Expect("device/nvme7q", values{"device_events": "196608"})
	if len(r.Rows) != 256+8+1 {
		t.Errorf("%d rows", len(r.Rows))
	}

	s := open(t, interrupts(), manyInterrupts(t, 2, 1000, func(line int) string { return fmt.Sprintf("vfio-msix[%d]", line) }))
	r = sourcetest.MustSample(t, s)
	r.Expect("device/other", values{"device_events": fmt.Sprint((1000 - 256) * 6)})
	r.Expect("system/LOC", values{"system_events": "6"})
	sourcetest.ExpectNoAllocs(t, s)
}

func BenchmarkInterruptsOf256CPUs(b *testing.B) {
	benchmark(b, open(b, interrupts(), manyInterrupts(b, 256, 2048, nvmeQueue)))
}
