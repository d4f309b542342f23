package source

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Without returns a Definition's Lacking for a source that cannot exist unless one of these paths does. They must be in proc or sys.
func Without(paths ...string) func(Env) bool {
	return func(env Env) bool { return env.HasNone(paths...) }
}

// WithoutModule is Without for a source that needs one of these kernel modules.
// It knows nothing where modules are not shown, as under a root that has only proc.
func WithoutModule(names ...string) func(Env) bool {
	const modules = "sys/module/"
	var paths []string
	for _, name := range names {
		paths = append(paths, modules+name)
	}
	return func(env Env) bool { return env.HasNone(paths...) && !env.HasNone(modules) }
}

// HasNone reports whether the kernel has none of some paths in its proc and sys. Asking
// never waits, so it bypasses the Go scheduler, which would otherwise wake its monitor thread.
func (e Env) HasNone(paths ...string) bool {
	return !slices.ContainsFunc(paths, func(path string) bool {
		name, dir := append([]byte(e.Path(path)), 0), unix.AT_FDCWD
		_, _, errno := unix.RawSyscall(unix.SYS_FACCESSAT, uintptr(dir), uintptr(unsafe.Pointer(&name[0])), unix.F_OK)
		return errno != unix.ENOENT
	})
}
