package apps

import (
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"strobe/client/shm"
	"strobe/internal/rowcodec"
	"strobe/internal/testenv"
	"strobe/metric/appset"
)

const allSeals = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_FUTURE_WRITE

func memfd(written, size int64, seals int) *os.File {
	file := os.NewFile(uintptr(testenv.Must(unix.MemfdCreate("test", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING))), "memfd")
	testenv.Must(file.Write(make([]byte, written)))
	testenv.Must(0, file.Truncate(size))
	testenv.Must(unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, seals))
	return file
}

func TestUnsafeMemoryIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		file *os.File
		why  string
	}{
		"a plain file":   {testenv.Must(os.Create(filepath.Join(t.TempDir(), "file"))), "must be a memfd"},
		"may shrink":     {memfd(4096, 4096, allSeals&^unix.F_SEAL_SHRINK), "seals"},
		"may get holes":  {memfd(4096, 4096, allSeals&^unix.F_SEAL_FUTURE_WRITE), "seals"},
		"sparse":         {memfd(4096, 1<<20, allSeals), "holes"},
		"huge":           {memfd(4096, 1<<40, allSeals), "has 1099511627776 bytes"},
		"empty":          {memfd(0, 0, allSeals), "has 0 bytes"},
		"half a slot":    {memfd(640, 640, allSeals), "multiple of 256"},
		"with no header": {memfd(4096, 4096, allSeals), "does not start with STROBEAP"},
	} {
		t.Run(name, func(t *testing.T) {
			defer c.file.Close()
			p := newNode(t, 10).connect(1, 7)
			p.offer(c.file)
			p.hears(c.why)
			p.hears(shm.Done)
		})
	}
}

func TestHugePagesAreRefused(t *testing.T) {
	fd, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING|unix.MFD_HUGETLB)
	if err != nil {
		testenv.Missing(t, "a kernel with hugetlbfs")
	}
	defer unix.Close(fd)
	testenv.Must(0, unix.Ftruncate(fd, 2<<20))
	testenv.Must(unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, allSeals))
	if _, err := inspect(fd, allSeals); err == nil || !strings.Contains(err.Error(), "hugetlb") {
		t.Errorf("the error is %v", err)
	}
}

func TestAcceptedMemoryCannotBeTakenAway(t *testing.T) {
	file := testenv.Must(shm.NewSegment(63)).File
	defer file.Close()
	if file.Truncate(0) == nil || unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, 4096) == nil {
		t.Error("a sealed segment can lose its pages")
	}
}

func TestExtraDescriptorsAreClosed(t *testing.T) {
	p := newNode(t, 10).connect(1, 7)
	r, w, err := os.Pipe()
	testenv.Must(0, err)
	defer r.Close()
	fd := int(w.Fd())
	testenv.Must(0, testenv.Must(p.conn.SyscallConn()).Control(func(conn uintptr) {
		testenv.Must(0, unix.Sendmsg(int(conn), []byte(shm.Publish), unix.UnixRights(fd, fd, fd), nil, 0))
	}))
	w.Close()
	p.hears("exactly one file descriptor")
	testenv.Must(0, r.SetReadDeadline(time.Now().Add(time.Minute)))
	if _, err := io.ReadAll(r); err != nil {
		t.Errorf("the pipe is still open: %v", err)
	}
}

func TestABadSeriesHarmsOnlyItself(t *testing.T) {
	for instance, why := range map[string]string{
		"9lives":          "must start with a letter",
		"a{b}":            "must be KEY=VALUE",
		"a{b=1":           "closing }",
		"a{b=1,b=2}":      "twice",
		"a{b=\x1b[2J}":    "printable",
		"a{b=\xff}":       "UTF-8",
		"a{rank=-1}":      "whole number",
		"a{_owner=0/1}":   "must start with a letter",
		"phase{name=cg}":  "kept for phases",
		"good":            "another kind",
		"half\x00written": "must start with a letter",
	} {
		t.Run(why, func(t *testing.T) {
			n := newNode(t, 10)
			p := n.start(1, 7)
			p.series(shm.Gauge, "good").Set(1)
			p.series(shm.Counter, instance)
			p.series(shm.Gauge, "later").Set(2)
			n.rows()
			n.tick("good job=7 value=1", "later job=7 value=2")
			p.hears(why)
		})
	}
}

func TestScribblingIsReported(t *testing.T) {
	for name, scribble := range map[string]func(*shm.Slot){
		"label":       func(s *shm.Slot) { s.Label.Store(0) },
		"backwards":   func(s *shm.Slot) { s.Value.Store(0) },
		"not a value": func(s *shm.Slot) { s.Value.Store(math.MaxUint64) },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, 10)
			p := n.start(1, 7)
			slot := p.series(shm.Counter, "steps")
			slot.Add(3)
			n.rows()
			scribble(slot)
			n.tick("steps job=7 count=3")
			p.hears("overwritten its memory")
			n.tick()
		})
	}
}

func TestEndlessTagsStopAtTheUsersLimit(t *testing.T) {
	n := newNode(t, 2)
	p := n.start(1, 7)
	for i := range 60 {
		p.series(shm.Gauge, fmt.Sprintf("x{i=%d}", i))
	}
	n.publish(2, 8, shm.Gauge, "y", 1)
	n.tick("y job=8 value=1", "x{i=0} job=7", "x{i=1} job=7")
	for range maxErrorsReported - 1 {
		p.hears("a user may have 2 series")
	}
	p.hears("further errors")
	p.exit()
	n.rows()
	n.publish(1, 7, shm.Gauge, "z", 1)
	n.tick("z job=7 value=1")
}

func TestUsersAtTheirLimitLeaveRoom(t *testing.T) {
	n := newNode(t, 10)
	for uid := range uint32(5) {
		admitted := 0
		for ; ; admitted++ {
			if _, err := n.Admit(uid); err != nil {
				break
			}
		}
		if want := []int{4, 4, 4, 2, 1}[uid]; admitted != want {
			t.Errorf("user %d has %d connections, want %d", uid, admitted, want)
		}
	}
}

func TestACloseThatWaitsHoldsUpOnlyItsUser(t *testing.T) {
	n := newNode(t, 10)
	closing, release := make(chan struct{}, 2), make(chan struct{})
	for range 2 {
		go testenv.Must(n.Admit(1))(func() {
			closing <- struct{}{}
			<-release
		})
	}
	<-closing
	own := n.connect(1, 7)
	own.offer(testenv.Must(shm.NewSegment(1)).File)
	n.publish(2, 8, shm.Gauge, "y", 1)
	n.tick("y job=8 value=1")
	if len(closing) > 0 {
		t.Error("one user holds two threads")
	}
	close(release)
	own.hears(shm.Done)
}

func TestAProcessHasFewSegments(t *testing.T) {
	p, segment := newNode(t, 10).connect(1, 7), testenv.Must(shm.NewSegment(1))
	for range maxSegments {
		p.attach(segment)
	}
	p.offer(segment.File)
	p.hears("8 pieces")
}

func TestAJobIsNotTakenFromAnotherUsersProcess(t *testing.T) {
	s := &Server{options: Options{JobOf: func(int) string { return "7" }}}
	pid, uid := int32(os.Getpid()), uint32(os.Getuid())
	if own, other := s.jobOf(&unix.Ucred{Pid: pid, Uid: uid}), s.jobOf(&unix.Ucred{Pid: pid, Uid: uid + 1}); own != "7" || other != "" {
		t.Errorf("the jobs are %q and %q", own, other)
	}
}

// Whatever a client's memory holds at two ticks, the tables can be sent, and
// another user's series is as it should be.
func FuzzSegment(f *testing.F) {
	const size = 8 * shm.SlotBytes
	seed := make([]byte, size)
	header, slots := shm.View(seed)
	header.Stamp(math.MaxInt64)
	for i, instance := range []string{"steps", "g{a=b}", "t", "phase{name=a}", "mpi{op=send,rank=1}", "phase{name=b}"} {
		slots[i].Describe(shm.Kind(i+1), instance)
		slots[i].Add(math.MaxFloat64)
		slots[i].Start(5)
	}
	f.Add(seed, []byte{})
	f.Add(seed, []byte(strings.Repeat("\x00", shm.SlotBytes)+strings.Repeat("\xff", size)))
	f.Add(append([]byte(shm.SegmentMagic+"\x01"), make([]byte, 8)...), seed[:0])
	f.Add(append(append(seed[:16:16], make([]byte, 8)...), seed[24:]...), seed[shm.SlotBytes:])
	f.Fuzz(func(t *testing.T, content, changes []byte) {
		n := newNode(t, 4)
		adopt := func(uid uint32, memory []byte) *client {
			c := &client{owner: owner{uid, "7"}, user: "u", quota: n.quotaOf(uid), out: io.Discard}
			testenv.Must(0, n.take(c.quota, mappedBytes, len(memory)))
			n.addSegment(c, memory)
			return c
		}
		good, bad := make([]byte, size), make([]byte, size)
		header, slots := shm.View(good)
		header.Stamp(n.now())
		slots[0].Describe(shm.Counter, "steps")
		adopt(1, good)
		copy(bad, content)
		c := adopt(2, bad)

		encoder := rowcodec.NewEncoder(appset.Schema, time.Second)
		for tick := range 5 {
			if got, want := n.rows()[0], fmt.Sprint("steps job=7 count=", tick); got != want {
				t.Fatalf("the other user has %q, want %q", got, want)
			}
			if _, err := encoder.Append(nil, &n.table); err != nil {
				t.Fatal(err)
			}
			slots[0].Add(1)
			if tick == 2 {
				n.detach(c)
			}
			for i := range min(len(changes), size) {
				bad[i] ^= changes[i]
			}
		}
	})
}
