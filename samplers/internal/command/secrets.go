package command

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"strobe/samplers/internal/source"
)

// secret is a file that commands must not open.
type secret struct {
	// paths are all that lead to it through mounts, with no symbolic links.
	paths     []string
	owner     int
	hardLinks uint64
}

// findSecrets leaves out files that do not exist, and those out of reach of the
// very user who will run the command, as when one tries a configuration.
func findSecrets(paths []string, sameUser bool) ([]secret, error) {
	var secrets []secret
	for _, path := range paths {
		s, err := findSecret(path)
		if errors.Is(err, fs.ErrNotExist) || sameUser && errors.Is(err, fs.ErrPermission) {
			continue
		}
		if err == nil {
			s.paths, err = mountAliases(s.paths[0])
		}
		if err != nil {
			return nil, fmt.Errorf("keep %s from commands: %w", path, err)
		}
		secrets = append(secrets, s)
	}
	return secrets, nil
}

func findSecret(path string) (secret, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return secret{}, err
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return secret{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return secret{}, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	return secret{paths: []string{path}, owner: int(stat.Uid), hardLinks: uint64(stat.Nlink)}, nil //nolint:unconvert // 32 bits on arm64
}

// hideSecrets makes sure that the calling thread, which accesses files as uid,
// cannot open any secret. Landlock is called on only where file modes fail, as
// many HPC kernels lack it.
func hideSecrets(secrets []secret, uid int) error {
	var exposed []string
	for _, s := range secrets {
		// An owner can change the mode.
		if s.owner != uid && !slices.ContainsFunc(s.paths, canOpen) {
			continue
		}
		if s.hardLinks > 1 {
			return blockedBy(s.paths[0], errors.New("it has other hard links"))
		}
		exposed = append(exposed, s.paths...)
	}
	if len(exposed) == 0 {
		return nil
	}
	if err := denyPaths(exposed); err != nil {
		return blockedBy(exposed[0], err)
	}
	if i := slices.IndexFunc(exposed, canOpen); i >= 0 {
		return blockedBy(exposed[i], errors.New("it stays open to them under Landlock"))
	}
	return nil
}

// canOpen takes any answer but a refusal for a yes.
func canOpen(path string) bool {
	for _, mode := range []int{unix.O_RDONLY, unix.O_WRONLY} {
		file, err := os.OpenFile(path, mode|unix.O_NONBLOCK, 0)
		if err == nil {
			file.Close()
		}
		if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, unix.EROFS) {
			return true
		}
	}
	return false
}

func blockedBy(path string, cause error) error {
	return source.Blocked(fmt.Errorf("commands could read %s: %w", path, cause),
		fmt.Sprintf("chown root:root %[1]s && chmod 600 %[1]s; then, for strobed to read it, %s", path, source.FixReadAccess))
}
