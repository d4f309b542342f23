package host

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/samplers/internal/source"
)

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
