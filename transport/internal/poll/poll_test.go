package poll

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"strobe/internal/testenv"
)

// connect returns both ends of a connection over loopback.
func connect(t *testing.T) (*Conn, net.Conn) {
	poller := testenv.Must(Start(new(Workers)))
	t.Cleanup(poller.Close)
	listener := testenv.Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer listener.Close()
	peer := testenv.Must(net.Dial("tcp", listener.Addr().String()))
	conn := testenv.Must(poller.Accept(listener)).(*Conn)
	t.Cleanup(func() {
		conn.Close()
		peer.Close()
	})
	return conn, peer
}

// readParking reads without ever waiting, and delivers the error that ends it.
func readParking(conn *Conn, into *bytes.Buffer) <-chan error {
	ended, buffer := make(chan error, 1), make([]byte, 1000)
	var resume func()
	resume = func() {
		for {
			n, err := conn.Read(buffer)
			into.Write(buffer[:n])
			if errors.Is(err, ErrIdle) {
				conn.Park(resume)
				return
			} else if err != nil {
				ended <- err
				return
			}
		}
	}
	conn.AllowIdle(true)
	resume()
	return ended
}

func TestAParkedReaderGetsAllBytesAndTheEnd(t *testing.T) {
	for range 50 {
		conn, peer := connect(t)
		var sent, got bytes.Buffer
		ended := readParking(conn, &got)
		for i := range rand.IntN(20) {
			testenv.Must(io.MultiWriter(peer, &sent).Write(bytes.Repeat([]byte{byte(i)}, 1+rand.IntN(3)*999)))
		}
		peer.Close()
		if err := <-ended; !errors.Is(err, io.EOF) || !bytes.Equal(got.Bytes(), sent.Bytes()) {
			t.Fatalf("got %d of %d bytes, and then %v", got.Len(), sent.Len(), err)
		}
	}
}

func TestCloseResumesAParkedReaderAndEndsAWrite(t *testing.T) {
	conn, _ := connect(t)
	ended, written := readParking(conn, new(bytes.Buffer)), make(chan error)
	go func() {
		_, err := conn.Write(make([]byte, 32<<20))
		written <- err
	}()
	time.Sleep(10 * time.Millisecond)
	conn.Close()
	if readErr, writeErr := <-ended, <-written; !errors.Is(readErr, net.ErrClosed) || !errors.Is(writeErr, net.ErrClosed) {
		t.Errorf("the read ends with %v, and the write with %v", readErr, writeErr)
	}
}

func TestAWriteWaitsForRoom(t *testing.T) {
	conn, peer := connect(t)
	const size = 16 << 20
	go func() {
		defer conn.Close()
		testenv.Must(conn.Write(make([]byte, size)))
	}()
	if got, err := io.Copy(io.Discard, peer); got != size || err != nil {
		t.Errorf("got %d of %d bytes, and then %v", got, size, err)
	}
}

func TestDeadlinesHoldForASilentPeer(t *testing.T) {
	conn, _ := connect(t)
	conn.AllowIdle(true)
	if err := conn.SetDeadline(time.Now().Add(10 * time.Millisecond)); err != nil {
		t.Fatal(err)
	}
	_, readErr := conn.Read(make([]byte, 1))
	_, writeErr := conn.Write(make([]byte, 32<<20))
	if !errors.Is(readErr, os.ErrDeadlineExceeded) || !errors.Is(writeErr, os.ErrDeadlineExceeded) {
		t.Errorf("the read ends with %v, and the write with %v", readErr, writeErr)
	}
}

func TestBlockedTasksHoldUpNoOther(t *testing.T) {
	const tasks = 500
	var workers Workers
	var started, ended sync.WaitGroup
	started.Add(tasks)
	ended.Add(tasks)
	for range tasks {
		workers.Go(func() {
			started.Done()
			started.Wait()
			ended.Done()
		})
	}
	ended.Wait()
	workers.mu.Lock()
	defer workers.mu.Unlock()
	if len(workers.queue) != 0 {
		t.Errorf("%d tasks are still held", len(workers.queue))
	}
}

func TestGoroutinesAreAddedOnlyWhileTheQueueHardlyMoves(t *testing.T) {
	const tasks = 10_000
	for _, c := range []struct {
		wait        time.Duration
		least, most int32
	}{
		{100 * time.Microsecond, spareWorkers, spareWorkers}, // as for a lock
		{40 * time.Millisecond, 512, 2048},                   // as for the rest of a frame from afar
		{time.Minute, tasks, tasks},                          // as for a disk that hangs
	} {
		synctest.Test(t, func(t *testing.T) {
			var workers Workers
			var ended sync.WaitGroup
			var busy atomic.Int32
			var mu sync.Mutex
			var most int32
			var lastStart time.Duration
			began := time.Now()
			ended.Add(tasks)
			workers.Go(slices.Repeat([]func(){func() {
				defer ended.Done()
				mu.Lock()
				most, lastStart = max(most, busy.Add(1)), time.Since(began)
				mu.Unlock()
				time.Sleep(c.wait)
				busy.Add(-1)
			}}, tasks)...)
			ended.Wait()
			// The time is simulated. A node takes three seconds of silence for a failure.
			if most < c.least || most > c.most || lastStart > time.Second {
				t.Errorf("with waits of %s, %d ran at once, and the last began after %s", c.wait, most, lastStart)
			}
		})
	}
}
