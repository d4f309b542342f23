package procs

import (
	"strconv"

	"golang.org/x/sys/unix"

	"strobe/samplers/internal/source"
)

// keptFile is a file of a process that stays open, since opening it costs more than reading it.
// It stays that process's: once that has been reaped, a read fails, whoever has its ID then.
type keptFile struct {
	fd     int
	isOpen bool
}

// allowanceFor returns nil for a copy of /proc, whose files may be replaced.
func allowanceFor(proc string) *source.Allowance {
	var fs unix.Statfs_t
	if unix.Statfs(proc, &fs) != nil || fs.Type != unix.PROC_SUPER_MAGIC {
		return nil
	}
	return source.JobAllowance()
}

// reread is readFile for a file that is read again and again.
func (s *Survey) reread(file *keptFile, pid int, name string) ([]byte, error) {
	if file.isOpen {
		return s.read(file.fd)
	}
	fd, err := s.open(pid, name)
	if err != nil {
		return nil, err
	}
	if s.allowance.Take() {
		*file = keptFile{fd, true}
	} else {
		defer unix.Close(fd)
	}
	return s.read(fd)
}

// readFile returns what is good until the next call.
func (s *Survey) readFile(pid int, name string) ([]byte, error) {
	fd, err := s.open(pid, name)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	return s.read(fd)
}

func (s *Survey) open(pid int, name string) (int, error) {
	s.path = append(append(s.path[:0], s.proc...), '/')
	s.path = append(strconv.AppendInt(s.path, int64(pid), 10), '/')
	s.path = append(append(s.path, name...), 0)
	return source.OpenAt(unix.AT_FDCWD, s.path, source.ReadFlags)
}

// read makes one call, in which these files come whole.
func (s *Survey) read(fd int) ([]byte, error) {
	n, err := unix.Pread(fd, s.buffer, 0)
	return s.buffer[:max(0, n)], err
}

func (s *Survey) closeFiles(p *Process) {
	for _, file := range [...]*keptFile{&p.statFile, &p.ioFile} {
		if file.isOpen {
			unix.Close(file.fd)
			file.isOpen = false
			s.allowance.Return()
		}
	}
}

// Close releases the files. A later Read opens them again.
func (s *Survey) Close() {
	for _, p := range s.live {
		s.closeFiles(p)
	}
}
