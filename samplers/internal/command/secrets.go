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

	"strobe/samplers/internal/mountinfo"
	"strobe/samplers/internal/source"
)

// secret is a file that commands must not open.
type secret struct {
	// paths are all that lead to it through mounts, with no symbolic links.
	paths []string
	info  fs.FileInfo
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
			err = s.addAliases()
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
	path, err = filepath.EvalSymlinks(path)
	if err != nil {
		return secret{}, err
	}
	info, err := os.Stat(path)
	return secret{paths: []string{path}, info: info}, err
}

// hideSecrets makes sure that the calling thread, which accesses files as uid,
// cannot open any secret. Landlock is called on only where file modes fail, as
// many HPC kernels lack it.
func hideSecrets(secrets []secret, uid int) error {
	var exposed []string
	for _, s := range secrets {
		stat := s.info.Sys().(*syscall.Stat_t)
		// An owner can change the mode.
		if int(stat.Uid) != uid && !slices.ContainsFunc(s.paths, canOpen) {
			continue
		}
		if stat.Nlink > 1 {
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

// addAliases adds the other paths at which bind mounts show the same file.
func (s *secret) addAliases() error {
	table := source.NewFile("/proc/self/mountinfo")
	defer table.Close()
	mounts, err := mountinfo.Read(table)
	if err != nil && !errors.Is(err, source.ErrMalformed) {
		return err
	}
	for _, alias := range possibleAliases(s.paths[0], mounts) {
		if other, err := os.Stat(alias); err == nil && os.SameFile(s.info, other) && !slices.Contains(s.paths, alias) {
			s.paths = append(s.paths, alias)
		}
	}
	return nil
}

// possibleAliases does not know which mounts are covered by others.
func possibleAliases(path string, mounts []mountinfo.Mount) []string {
	var aliases []string
	for _, home := range mounts {
		rest, ok := mountinfo.Within(home.Point, path)
		if !ok {
			continue
		}
		onDevice := filepath.Join(home.Subtree, rest)
		for _, other := range mounts {
			if rest, ok := mountinfo.Within(other.Subtree, onDevice); ok && other.Superblock == home.Superblock {
				aliases = append(aliases, filepath.Join(other.Point, rest))
			}
		}
	}
	return aliases
}
