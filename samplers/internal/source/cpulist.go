package source

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"strobe/internal/cpulist"
)

// ReadCPUList reads a file that holds a list of CPUs.
func ReadCPUList(path string) ([]int, error) {
	text, err := ReadString(path)
	if err != nil {
		return nil, err
	}
	cpus, err := cpulist.Parse(text)
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return cpus, nil
}

// ListNumbered returns, in ascending order, each N for which dir has an entry
// named prefix followed by N.
func ListNumbered(dir, prefix string) ([]int, error) {
	entries, err := os.ReadDir(dir)
	var numbers []int
	for _, entry := range entries {
		digits, found := strings.CutPrefix(entry.Name(), prefix)
		if n, err := strconv.Atoi(digits); found && err == nil && n >= 0 && strconv.Itoa(n) == digits {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

const cpuDir = "sys/devices/system/cpu"

// CPUPath returns the path of a file in a CPU's directory of sysfs.
func (e Env) CPUPath(cpu int, name string) string {
	return e.Path(cpuDir, "cpu"+strconv.Itoa(cpu), name)
}

// OnlineCPUs returns the CPUs that are online, in ascending order.
func (e Env) OnlineCPUs() ([]int, error) {
	cpus, err := ReadCPUList(e.Path(cpuDir, "online"))
	if !errors.Is(err, fs.ErrNotExist) {
		return cpus, err
	}
	// A partial copy of sysfs may have only the CPUs' directories.
	cpus, err = ListNumbered(e.Path(cpuDir), "cpu")
	return slices.DeleteFunc(cpus, func(cpu int) bool {
		state, _ := ReadString(e.CPUPath(cpu, "online")) // a CPU that cannot go offline has no such file
		return state == "0"
	}), err
}

// SocketOf returns the instance name of the socket that holds a CPU: "socket0".
func (e Env) SocketOf(cpu int) (string, error) {
	file := NewFile(e.CPUPath(cpu, "topology/physical_package_id"))
	defer file.Close()
	line, err := file.ReadLine()
	if err != nil {
		return "", err
	}
	id, ok := ParseInt(line)
	if !ok {
		return "", file.Fail(errNotNumber)
	}
	// The ID is -1 where the firmware describes no sockets.
	return "socket" + strconv.FormatInt(max(id, 0), 10), nil
}
