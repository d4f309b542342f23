package apps

import (
	"bufio"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"strobe/client/shm"
	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/metric/appset"
	"strobe/samplers"
)

const second = int64(time.Second)

// node is a Server whose clock moves only when it is told to. Job N is that of
// the process firstPID+N, which no real process can be.
type node struct {
	*Server
	t       testing.TB
	clock   atomic.Int64
	ended   map[string]bool
	sampler samplers.Sampler
	table   metric.Table
}

const firstPID = 1 << 24

func newNode(t testing.TB, series int) *node {
	n := &node{t: t, ended: map[string]bool{}}
	n.Server = NewServer(Options{
		Processes: 4, Series: series, Log: slog.New(slog.DiscardHandler),
		JobOf:   func(pid int) string { return strings.TrimPrefix(fmt.Sprint(pid-firstPID), "0") },
		Running: func(job string) bool { return !n.ended[job] },
	})
	n.now, n.sampler = n.clock.Load, testenv.Must(n.Open())
	n.clock.Store(n.started + second)
	t.Cleanup(n.Close)
	return n
}

// tick lets a second pass, and checks the rows: instance, job, and the values that are not null.
func (n *node) tick(want ...string) {
	n.t.Helper()
	if diff := cmp.Diff(want, n.rows()); diff != "" {
		n.t.Fatalf("rows (-want +got):\n%s", diff)
	}
}

func (n *node) rows() (rows []string) {
	n.clock.Add(second)
	if err := n.sampler.Sample(&n.table); err != nil {
		n.t.Fatal(err)
	}
	for _, row := range n.table.Rows {
		text := row.Instance + " job=" + row.Job
		for i, m := range appset.Schema.Metrics[:appset.User] {
			if value := row.Get(i, m.Type); !value.IsNull() {
				text += fmt.Sprintf(" %s=%s", m.Name, value)
			}
		}
		rows = append(rows, text)
	}
	return rows
}

// process is the client's end of a real connection.
type process struct {
	t       testing.TB
	conn    *os.File
	answers *bufio.Scanner
	free    []shm.Slot
	gone    chan struct{}
}

func (n *node) connect(uid uint32, job int32) *process {
	pair := testenv.Must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0))
	far := os.NewFile(uintptr(pair[0]), "daemon")
	defer far.Close()
	conn, leave := testenv.Must(net.FileConn(far)).(*net.UnixConn), testenv.Must(n.Admit(uid))
	p := &process{t: n.t, conn: os.NewFile(uintptr(pair[1]), "client"), gone: make(chan struct{})}
	p.answers = bufio.NewScanner(p.conn)
	go func() {
		defer close(p.gone)
		defer leave(func() { conn.Close() })
		n.Serve(conn, &unix.Ucred{Uid: uid, Pid: firstPID + job})
	}()
	n.t.Cleanup(p.exit)
	return p
}

// start returns a process with an empty segment.
func (n *node) start(uid uint32, job int32) *process {
	p := n.connect(uid, job)
	p.attach(testenv.Must(shm.NewSegment(63)))
	return p
}

func (p *process) attach(segment *shm.Segment) {
	p.t.Helper()
	p.offer(segment.File)
	p.free = segment.Slots
	p.hears(shm.Done)
}

func (p *process) offer(file *os.File) {
	p.t.Helper()
	if err := shm.Offer(p.conn, file); err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) hears(part string) {
	p.t.Helper()
	_ = p.conn.SetReadDeadline(time.Now().Add(time.Minute))
	if !p.answers.Scan() || !strings.Contains(p.answers.Text(), part) {
		p.t.Fatalf("the answer is %q (%v), want one with %q", p.answers.Text(), p.answers.Err(), part)
	}
}

func (p *process) series(kind shm.Kind, instance string) *shm.Slot {
	slot := &p.free[0]
	slot.Describe(kind, instance)
	p.free = p.free[1:]
	return slot
}

func (p *process) exit() {
	p.conn.Close()
	<-p.gone
}

// publish is a process that sets one value and exits.
func (n *node) publish(uid uint32, job int32, kind shm.Kind, instance string, value float64) {
	p := n.start(uid, job)
	if slot := p.series(kind, instance); kind == shm.Gauge {
		slot.Set(value)
	} else {
		slot.Add(value)
	}
	p.exit()
}
