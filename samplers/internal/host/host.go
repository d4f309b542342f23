// Package host holds the sampler of a node's inventory.
package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v3/common"
	"github.com/shirou/gopsutil/v3/mem"
	"golang.org/x/sys/unix"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/samplers/internal/source"
)

// Definitions returns the samplers of this package.
func Definitions() []source.Definition {
	return []source.Definition{{
		Name:        metric.HostSet,
		Help:        "What the node is: processors, memory, kernel and operating system. Stored at start and on change.",
		MinInterval: time.Minute,
		OnChange:    true,
		Metrics: []metric.Metric{
			source.Text("cpu_vendor", "Maker of the first CPU"),
			source.Text("cpu_model", "Model of the first CPU"),
			source.Gauge("cpu", "sockets", "Sockets with a CPU online"),
			source.Gauge("physical", "cores", "Cores with a CPU online"),
			source.Gauge("online", "cpus", "Logical CPUs that are online"),
			source.Gauge("numa", "nodes", "NUMA nodes, those without CPUs included"),
			source.Gauge("mem_total", "bytes", "Usable physical memory"),
			source.Gauge("page_size", "bytes", "Size of the pages that vmstat counts"),
			source.Text("kernel", "Kernel release, as `uname -r` prints it"),
			source.Text("os", "Name and version of the distribution"),
			source.Text("architecture", "Machine type, as `uname -m` prints it"),
			source.Text("boot_id", "Random ID that changes with each boot"),
		},
		New: open,
	}}
}

// facts are values by the name of their metric.
type facts map[string]metric.Value

// setCount takes 0 for unknown, as gopsutil gives that for a missing file.
func (f facts) setCount(name string, count int) {
	if count > 0 {
		f[name] = metric.UintValue(uint64(count))
	}
}

type sampler struct {
	env        source.Env
	schema     *metric.Schema
	processors processors
}

func open(env source.Env) (source.Sampler, error) {
	if _, err := os.Stat(env.Path("proc")); err != nil {
		return nil, source.Classify(err)
	}
	schema, _, _ := env.Filter.Select("metric", env.Schema)
	if len(schema.Metrics) == 0 {
		return nil, source.Absent("include and exclude leave no metric")
	}
	s := &sampler{env: env, schema: schema}
	if found, err := s.gather(); err == nil && len(found) == 0 {
		return nil, source.Absent("nothing under %s describes the host", env.Root)
	}
	return s, nil
}

func (s *sampler) Sample(t *metric.Table) error {
	found, err := s.gather()
	t.Reset(s.schema)
	row := t.Add("")
	for column, m := range s.schema.Metrics {
		row.Set(column, found[m.Name])
	}
	return err
}

func (s *sampler) Close() {}

func (s *sampler) gather() (facts, error) {
	found := facts{}
	var errs []error
	for _, read := range []func(source.Env, facts) error{s.processors.read, readNUMA, readMemory, readKernel, readOS} {
		errs = append(errs, read(s.env, found))
	}
	return found, errors.Join(errs...)
}

func readNUMA(env source.Env, into facts) error {
	nodes, err := source.ListNumbered(env.Path("sys/devices/system/node"), "node")
	into.setCount("numa_nodes", len(nodes))
	return disk.IgnoreNotExist(err)
}

func readMemory(env source.Env, into facts) error {
	memory, err := askGopsutil(env, mem.VirtualMemoryWithContext, "proc/meminfo", "proc/zoneinfo")
	if memory != nil && memory.Total > 0 {
		into["mem_total_bytes"] = metric.UintValue(memory.Total)
	}
	return err
}

// askGopsutil calls the library under the root, given what the call may read,
// the main source first. It panics on some empty and cut files, and would wait
// for ever on a FIFO.
func askGopsutil[T any](env source.Env, call func(context.Context) (T, error), reads ...string) (result T, err error) {
	for _, name := range reads {
		if info, err := os.Stat(env.Path(name)); err == nil && info.Mode().Type() == fs.ModeNamedPipe {
			return result, fmt.Errorf("%s is a FIFO", env.Path(name))
		}
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("unexpected content: %v", cause)
		}
		if err = disk.IgnoreNotExist(err); err != nil {
			err = fmt.Errorf("read %s: %w", env.Path(reads[0]), err)
		}
	}()
	return call(context.WithValue(context.Background(), common.EnvKey, common.EnvMap{
		common.HostProcEnvKey: env.Path("proc"),
		common.HostSysEnvKey:  env.Path("sys"),
	}))
}

// gopsutil's host package is of no use here: it asks the running kernel
// whatever the root, and may start lsb_release.

func readKernel(env source.Env, into facts) error {
	var errs []error
	if env.IsLive() {
		into.setCount("page_size_bytes", os.Getpagesize())
		// Before Linux 6.1, no file holds the architecture.
		var name unix.Utsname
		errs = append(errs, unix.Uname(&name))
		into["architecture"] = metric.TextValue(unix.ByteSliceToString(name.Machine[:]))
	}
	for _, fact := range [][2]string{{"kernel", "osrelease"}, {"architecture", "arch"}, {"boot_id", "random/boot_id"}} {
		text, err := source.ReadString(env.Path("proc/sys/kernel", fact[1]))
		errs = append(errs, disk.IgnoreNotExist(err))
		if text != "" {
			into[fact[0]] = metric.TextValue(text)
		}
	}
	return errors.Join(errs...)
}

func readOS(env source.Env, into facts) error {
	tree := os.DirFS("/")
	if dir := env.Path(); dir != "/" {
		// In a copied tree, a link must not lead to this machine's file.
		root, err := os.OpenRoot(dir)
		if err != nil {
			return err
		}
		defer root.Close()
		tree = root.FS()
	}
	content, err := fs.ReadFile(tree, "etc/os-release")
	if err != nil {
		content, err = fs.ReadFile(tree, "usr/lib/os-release")
	}
	if name := osName(string(content)); name != "" {
		into["os"] = metric.TextValue(name)
	}
	return disk.IgnoreNotExist(err)
}

// osName reads the format of os-release(5).
func osName(content string) string {
	unescape := strings.NewReplacer(`\"`, `"`, `\\`, `\`, `\$`, `$`, "\\`", "`").Replace
	values := map[string]string{}
	for line := range strings.Lines(content) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if last := len(value) - 1; last > 0 && value[0] == value[last] && strings.ContainsAny(value[:1], `"'`) {
			value = value[1:last]
		}
		values[key] = unescape(value)
	}
	return cmp.Or(values["PRETTY_NAME"], strings.TrimSpace(cmp.Or(values["NAME"], values["ID"])+" "+values["VERSION_ID"]))
}
