package client

import (
	"bufio"
	"errors"
	"os"
	"strings"
	"sync"
	"time"

	"strobe/client/shm"
)

const (
	// patience is how long a new segment waits for the daemon to take it. A
	// process that exited before then could not be matched to its job.
	patience = time.Second
	retry    = time.Second
)

// link keeps a process's segments with whichever daemon is running.
type link struct {
	socket  string
	onError func(error)
	taken   chan struct{}
	closed  chan struct{}

	mu       sync.Mutex
	segments []*os.File
	conn     *os.File
	ended    bool
}

func newLink(socket string, onError func(error)) *link {
	return &link{socket: socket, onError: onError, taken: make(chan struct{}, 1), closed: make(chan struct{})}
}

func (l *link) add(segment *os.File) {
	if l.offer(segment) {
		select {
		case <-l.taken:
		case <-time.After(patience):
		}
	}
}

// offer reports whether an answer may come.
func (l *link) offer(segment *os.File) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		segment.Close()
		return false
	}
	select {
	case <-l.taken:
	default:
	}
	l.segments = append(l.segments, segment)
	if len(l.segments) == 1 {
		l.connect()
		go l.maintain(l.conn)
	} else if l.conn != nil {
		_ = shm.Offer(l.conn, segment) // if the daemon has gone, the next gets them all
	}
	return l.conn != nil
}

func (l *link) connect() {
	l.conn, _ = shm.Dial(l.socket)
	if l.conn != nil { // to have no daemon is no error
		for _, segment := range l.segments {
			_ = shm.Offer(l.conn, segment) // a refusal is read as the answer
		}
	}
}

func (l *link) maintain(conn *os.File) {
	reported := map[string]bool{}
	for {
		if conn != nil {
			l.listen(conn, reported)
		}
		select {
		case <-l.closed:
			return
		case <-time.After(retry):
		}
		l.mu.Lock()
		if !l.ended {
			l.connect()
		}
		conn = l.conn
		l.mu.Unlock()
	}
}

func (l *link) listen(conn *os.File, reported map[string]bool) {
	for answers := bufio.NewScanner(conn); answers.Scan(); {
		if complaint, ok := strings.CutPrefix(answers.Text(), shm.Complaint); !ok {
			l.wake()
		} else if !reported[complaint] {
			reported[complaint] = true
			l.onError(errors.New(complaint))
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	conn.Close()
	l.conn = nil
	l.wake()
}

func (l *link) wake() {
	select {
	case l.taken <- struct{}{}:
	default:
	}
}

func (l *link) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		return
	}
	l.ended = true
	close(l.closed)
	if l.conn != nil {
		l.conn.Close()
	}
	for _, segment := range l.segments {
		segment.Close()
	}
}
