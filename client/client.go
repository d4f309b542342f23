// Package client lets a Go program publish its own metrics to the node's
// strobed, and read the node's state from the blackboard.
//
// An update is a write to shared memory: it makes no system call, takes no
// lock, and is safe from any goroutine. With no daemon everything works as
// usual, and publishing begins when one appears.
package client

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"strobe/client/shm"
)

// Segments grow fourfold from this many slots, up to the largest that strobed takes.
const (
	firstSlots  = 64
	maxSegments = 5
)

// Options configures a Client. The zero value suits most programs.
type Options struct {
	// Socket is where strobed listens: by default $STROBE_SOCKET, or /run/strobe/strobed.sock.
	Socket string
	// Rank is the tag rank of all series. By default it is what the launcher says, if anything.
	Rank *int
	// OnError is told why a series is not collected, from any goroutine. It must
	// not make a series. By default errors go to package log.
	OnError func(error)
}

// Tags tell apart the series of one name. In a value, each of { } , = becomes _.
type Tags map[string]string

// Client publishes a process's metrics. It is safe for concurrent use.
type Client struct {
	rank    string
	onError func(error)
	clock   shm.Clock
	link    *link

	mu       sync.Mutex
	series   map[seriesKey]*shm.Slot
	free     []shm.Slot
	segments int
	phase    *shm.Slot
	// spare takes the updates of series that there is no room for.
	spare     shm.Slot
	exhausted bool
}

type seriesKey struct {
	kind     shm.Kind
	instance string
}

// New returns a Client. Its shared memory lasts as long as the process, so make only one.
func New(options Options) *Client {
	c := &Client{rank: launcherRank(), onError: options.OnError, clock: shm.NewClock(), series: map[seriesKey]*shm.Slot{}}
	if options.Rank != nil {
		c.rank = strconv.Itoa(*options.Rank)
	}
	if c.onError == nil {
		c.onError = func(err error) { log.Print("strobe: ", err) }
	}
	options.Socket = cmp.Or(options.Socket, shm.SocketPath())
	c.link = newLink(options.Socket, c.onError)
	return c
}

func launcherRank() string {
	for _, name := range strings.Fields("STROBE_RANK OMPI_COMM_WORLD_RANK PMIX_RANK PMI_RANK MV2_COMM_WORLD_RANK PALS_RANKID FLUX_TASK_RANK SLURM_PROCID") {
		if rank, err := strconv.ParseUint(os.Getenv(name), 10, 29); err == nil {
			return strconv.FormatUint(rank, 10)
		}
	}
	return ""
}

// Close stops publishing, as the process's exit would. The last values are
// kept, and later updates go nowhere.
func (c *Client) Close() { c.link.close() }

// Counter returns the counter with this name and these tags, and makes it if need be.
func (c *Client) Counter(name string, tags Tags) Counter {
	return Counter{c.find(shm.Counter, name, tags)}
}

// Gauge returns the gauge with this name and these tags, and makes it if need be.
func (c *Client) Gauge(name string, tags Tags) Gauge { return Gauge{c.find(shm.Gauge, name, tags)} }

// Timer returns the timer with this name and these tags, and makes it if need be.
func (c *Client) Timer(name string, tags Tags) Timer {
	return Timer{c.find(shm.Timer, name, tags), &c.clock}
}

// Phase ends the process's current phase, and enters the named one unless name is empty.
func (c *Client) Phase(name string) {
	var next *shm.Slot
	if name != "" {
		next = c.find(shm.Phase, "phase", Tags{"name": name})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.clock.Now()
	if c.phase != nil {
		c.phase.Stop(now)
	}
	c.phase = next
	if next != nil {
		next.Start(now)
	}
}

func (c *Client) find(kind shm.Kind, name string, tags Tags) *shm.Slot {
	key := seriesKey{kind, c.instance(name, tags)}
	c.mu.Lock()
	defer c.mu.Unlock()
	if slot := c.series[key]; slot != nil {
		return slot
	}
	if err := c.makeRoom(key.instance); err != nil {
		if !c.exhausted {
			c.onError(fmt.Errorf("%.60q is dropped, and the like will not be reported: %w", key.instance, err))
		}
		c.exhausted = true
		return &c.spare
	}
	slot := &c.free[0]
	slot.Describe(kind, key.instance)
	c.series[key], c.free = slot, c.free[1:]
	return slot
}

func (c *Client) makeRoom(instance string) error {
	switch {
	case len(instance) > shm.InstanceBytes:
		return fmt.Errorf("a name and its tags may have %d bytes", shm.InstanceBytes)
	case len(c.free) > 0:
		return nil
	case c.segments == maxSegments:
		return fmt.Errorf("a process may have %d series", len(c.series))
	}
	segment, err := shm.NewSegment(firstSlots<<(2*c.segments) - 1)
	if err != nil {
		return err
	}
	c.segments, c.free = c.segments+1, segment.Slots
	c.link.add(segment.File)
	return nil
}

func (c *Client) instance(name string, tags Tags) string {
	var pairs []string
	for key, value := range tags {
		pairs = append(pairs, key+"="+strings.Map(withoutSyntax, value))
	}
	slices.Sort(pairs)
	if _, own := tags["rank"]; !own && c.rank != "" {
		pairs = append(pairs, "rank="+c.rank)
	}
	if len(pairs) == 0 {
		return name
	}
	return name + "{" + strings.Join(pairs, ",") + "}"
}

func withoutSyntax(r rune) rune {
	if strings.ContainsRune("{},=", r) {
		return '_'
	}
	return r
}

// Counter is a running total, from Client.Counter.
type Counter struct{ slot *shm.Slot }

// Add increases the counter. An amount that is negative or not finite is ignored.
func (c Counter) Add(amount float64) { c.slot.Add(amount) }

// Gauge is a level, from Client.Gauge. It is null until it is set.
type Gauge struct{ slot *shm.Slot }

// Set sets the gauge. A value that is not finite makes it null.
func (g Gauge) Set(value float64) { g.slot.Set(value) }

// Timer counts calls and the time spent in them, from Client.Timer.
type Timer struct {
	slot  *shm.Slot
	clock *shm.Clock
}

// Start begins a call, whose time counts as it passes. Up to 16,383 may be under way.
func (t Timer) Start() { t.slot.Start(t.clock.Now()) }

// Stop ends a call.
func (t Timer) Stop() { t.slot.Stop(t.clock.Now()) }

// Record counts a call that the program has timed itself.
func (t Timer) Record(d time.Duration) { t.slot.Record(uint64(max(d, 0))) }
