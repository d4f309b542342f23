package kernel

import "bytes"

// appendDeviceName appends the name that all queues of a device share, given
// what follows the counts on a numbered line of /proc/interrupts:
// "IR-PCI-MSI 524289-edge      mlx5_comp7@pci:0000:3b:00.0" belongs to
// "mlx5_comp@pci:0000:3b:00.0".
func appendDeviceName(dst, description []byte) []byte {
	// The fields before the handlers vary, and handlers' names may hold a
	// blank, but two blanks always come between the two.
	handlers := bytes.TrimSpace(description)
	if gap := bytes.LastIndex(handlers, []byte("  ")); gap >= 0 {
		handlers = handlers[gap+2:]
	}
	name, _, _ := bytes.Cut(handlers, []byte(", "))
	if len(name) == 0 {
		return append(dst, otherDevices...)
	}
	var address []byte
	if at := bytes.IndexByte(name, '@'); at >= 0 {
		name, address = name[:at], name[at:]
	}
	// The number in "nvme0q7" and "eth0-rx-7" is a queue; that in "eth0" is not.
	const digits = "0123456789"
	stem := bytes.TrimRight(name, digits)
	if bare := bytes.TrimRight(stem, "-_. "); len(bare) > 0 && (len(bare) < len(stem) || bytes.ContainsAny(stem, digits)) {
		name = bare
	}
	return append(append(dst, name...), address...)
}
