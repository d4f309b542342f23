package blackboard

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"strobe/client/shm"
	"strobe/internal/disk"
)

const cacheLine = 64

// replace puts a file with the sets' present shapes in place of the old one,
// and returns the memory of whichever is now written.
func (b *Board) replace(old []byte) ([]byte, error) {
	b.mu.Lock()
	sets := slices.DeleteFunc(slices.Clone(b.sets), func(s *set) bool { return s == nil })
	b.mu.Unlock()
	directory, words := describe(sets)
	rowsAt := (shm.BoardHeaderBytes + len(directory) + cacheLine - 1) / cacheLine * cacheLine
	content := make([]byte, rowsAt+8*words)
	header := shm.HeaderOfBoard(content)
	copy(header.Magic[:], shm.BoardMagic)
	header.Version, header.DirectoryBytes = shm.BoardVersion, uint32(len(directory))
	copy(content[shm.BoardHeaderBytes:], directory)

	temporary := b.path + "." + rand.Text()[:8]
	memory, err := create(temporary, content)
	if err != nil {
		return old, err
	}
	b.mu.Lock()
	free := shm.Words(memory[rowsAt:])
	for _, s := range sets {
		s.moveTo(free)
		free = free[len(s.words):]
	}
	b.mu.Unlock()
	if err = os.Rename(temporary, b.path); err != nil {
		_ = os.Remove(temporary) // the first error is the one to report
	}
	unmap(old)
	return memory, err
}

// describe returns the directory, and how many words the rows take.
func describe(sets []*set) (directory []byte, words int) {
	oneField := strings.NewReplacer("\t", " ", "\n", " ", "\x00", " ")
	for _, s := range sets {
		directory = fmt.Appendf(directory, "set\t%s\n", s.schema.Set)
		for _, column := range s.columns {
			m := s.schema.Metrics[column.index]
			directory = fmt.Appendf(directory, "metric\t%s\t%s\t%s\n", m.Name, m.Kind, oneField.Replace(m.Unit))
		}
		for _, instance := range s.instances {
			directory = fmt.Appendf(directory, "row\t%s\t%d\n", oneField.Replace(instance), 8*words)
			words += s.rowWords()
		}
	}
	return directory, words
}

// create writes before it maps, so that a full file system is an error and not a signal.
func create(path string, content []byte) (memory []byte, err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	_, err = file.Write(content)
	if err = errors.Join(err, file.Chmod(0o644)); err == nil {
		memory, err = unix.Mmap(int(file.Fd()), 0, len(content), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	return memory, nil
}

func unmap(memory []byte) {
	if memory != nil {
		shm.HeaderOfBoard(memory).Replaced.Store(1)
		_ = unix.Munmap(memory) // it is mapped
	}
}

// remove leaves the sets on the heap, for a read that ends after the daemon has stopped.
func (b *Board) remove(memory []byte) {
	b.mu.Lock()
	for _, s := range b.sets {
		if s != nil {
			s.words = make([]atomic.Uint64, len(s.words))
		}
	}
	b.mu.Unlock()
	_ = os.Remove(b.path) // a file that stays says that it is no longer written
	unmap(memory)
}

// retire tells the readers of a killed daemon's file to look for a new one. It
// refuses a path at which there is something else.
func retire(path string) error {
	if err := disk.MakePublicDir(filepath.Dir(path)); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	content := make([]byte, shm.BoardHeaderBytes)
	header := shm.HeaderOfBoard(content)
	if _, err := file.ReadAt(content, 0); err != nil || string(header.Magic[:]) != shm.BoardMagic {
		return fmt.Errorf("%s exists and is not a blackboard", path)
	}
	header.Replaced.Store(1)
	_, err = file.WriteAt(content, 0)
	return err
}
