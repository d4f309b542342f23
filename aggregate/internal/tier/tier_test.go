package tier

import (
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"strobe/internal/testenv"
)

func TestJoinAndLeave(t *testing.T) {
	t.Parallel()
	start := func(options Options) *testMember {
		options.Keys = (&keyFile{fills: "a"}).read
		m := startWith(t, options, func(_ *testMember, options Options) (*Tier, error) { return Join(options) })
		_, m.gossip, _ = strings.Cut(m.list.LocalNode().Name, "@")
		return m
	}
	a := start(optionsFor(10))
	awaitTier(t, a)
	second := optionsFor(10, a) // the same host and name
	second.Listen = "0.0.0.0:7421"
	b := start(second)
	b.data = "127.0.0.10:7421"
	b.log.Await(t, "nodes are told a loopback address")
	awaitTier(t, a, b)

	b.Leave()
	reports := len(b.history())
	b.Leave()
	awaitTier(t, a)
	if len(b.history()) != reports {
		t.Errorf("reports went on after leaving: %v", b.history())
	}
	port, err := net.Listen("tcp", b.gossip)
	if err != nil {
		t.Fatalf("the port is still held: %v", err)
	}
	port.Close()
}

func TestGoodbyeNeedsNoProbe(t *testing.T) {
	w := newWires(t)
	a := w.startPaced(t, optionsFor(15), time.Hour)
	b := w.startPaced(t, optionsFor(16, a), 500*time.Millisecond)
	awaitTier(t, a, b)
	b.Leave()
	awaitTier(t, a)
}

func TestDeadMemberIsDroppedAndMayMove(t *testing.T) {
	w := newWires(t)
	a := w.start(t, optionsFor(20))
	b := w.start(t, optionsFor(21, a))
	c := w.start(t, optionsFor(22, b))
	awaitTier(t, a, b, c)
	c.kill()
	awaitTier(t, a, b)

	b.kill()
	moved := w.start(t, optionsFor(23, a))
	awaitTier(t, a, moved)

	moved.kill()
	moved.options.Listen = "127.0.0.23:7500"
	awaitTier(t, a, w.restart(t, moved))
}

func TestSeedIsFoundAfterItRestarts(t *testing.T) {
	w := newWires(t)
	seed := w.start(t, optionsFor(30))
	a, b := w.start(t, optionsFor(31, seed)), w.start(t, optionsFor(32, seed))
	awaitTier(t, seed, a, b)
	seed.Leave()
	a.kill()
	b.Leave()

	a, b = w.restart(t, a), w.restart(t, b)
	for _, m := range []*testMember{a, b} {
		awaitTier(t, m)
		m.log.Await(t, "cannot join a member")
	}
	awaitTier(t, w.restart(t, seed), a, b)
}

func TestLongPartitionHealsWithoutTheSeed(t *testing.T) {
	w := newWires(t)
	seed := w.start(t, optionsFor(40))
	a, b := w.start(t, optionsFor(41, seed)), w.start(t, optionsFor(42, seed))
	c, d := w.start(t, optionsFor(43, seed)), w.start(t, optionsFor(44, seed))
	awaitTier(t, seed, a, b, c, d)
	seed.kill()
	w.move(1, c, d)
	awaitTier(t, a, b)
	awaitTier(t, c, d)
	time.Sleep(2 * tuned(testProbeInterval).GossipToTheDeadTime) // until memberlist has forgotten
	w.move(0, c, d)
	awaitTier(t, a, b, c, d)
	if n := a.log.Count("cannot join a member"); n != 1 {
		t.Errorf("the lost seed was logged %d times", n)
	}
}

func TestStrangersNeverMix(t *testing.T) {
	const otherKey = "has a different key"
	for name, c := range map[string]struct{ tier, ours, theirs, logged string }{
		"another name":         {"rows", "", "", "from another tier"},
		"another name, keyed":  {"rows", "a", "a", "from another tier"},
		"another key":          {"racks", "a", "b", otherKey},
		"only we have a key":   {"racks", "a", "", otherKey},
		"only they have a key": {"racks", "", "a", otherKey},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWires(t)
			start := func(options Options, tier, keys string) *testMember {
				options.Name = tier
				if keys != "" {
					options = withKeys(options, &keyFile{fills: keys})
				}
				return w.start(t, options)
			}
			us := start(optionsFor(50), "racks", c.ours)
			them := start(optionsFor(51, us), c.tier, c.theirs)
			them.log.Await(t, "cannot join a member")
			testenv.Eventually(t, "a second refusal", func() bool { return us.log.Count(c.logged) >= 2 })
			for _, m := range []*testMember{us, them} {
				awaitTier(t, m)
				if len(m.history()) != 1 {
					t.Errorf("%s saw %v", m.data, m.history())
				}
			}
		})
	}
}

func TestKeysRotate(t *testing.T) {
	w := newWires(t)
	files := []*keyFile{{fills: "a"}, {fills: "a"}}
	a := w.start(t, withKeys(optionsFor(60), files[0]))
	b := w.start(t, withKeys(optionsFor(61, a), files[1]))
	awaitTier(t, a, b)
	for _, fills := range []string{"ab", "ba", "b"} {
		for _, file := range files {
			file.write(t, fills, nil)
			for _, m := range [][2]*testMember{{a, b}, {b, a}} {
				if _, err := m[0].list.Join([]string{m[1].gossip}); err != nil {
					t.Fatalf("with keys %q: %v", fills, err)
				}
			}
		}
	}
	files[0].write(t, "c", errors.New("half written"))
	files[0].write(t, "", nil)
	if n := a.log.Count("keeping the last good"); n != 1 {
		t.Errorf("bad keys were logged %d times", n)
	}
	laggard := w.start(t, withKeys(optionsFor(62, a), &keyFile{fills: "a"}))
	laggard.log.Await(t, "cannot join a member")
	awaitTier(t, a, b, w.start(t, withKeys(optionsFor(63, a), &keyFile{fills: "b"})))
}

func TestKeyringHoldsJustTheKeysGiven(t *testing.T) {
	file := &keyFile{fills: "abcd"}
	k, err := newKeyring(file.read)
	if err != nil {
		t.Fatal(err)
	}
	initials := func(keys [][]byte) (text string) {
		for _, key := range keys {
			text += string(key[:1])
		}
		return text
	}
	for _, c := range [][2]string{{"dcba", "dcba"}, {"ad", "ad"}, {"xyx", "xy"}, {"", "xy"}, {"z", "z"}} {
		inUse := k.ring.GetKeys()
		before := initials(inUse)
		file.fills = c[0]
		_, _ = k.refresh()
		if got := initials(k.ring.GetKeys()); got != c[1] || initials(inUse) != before {
			t.Errorf("given %q, the ring holds %q, and a reader's %q became %q", c[0], got, before, initials(inUse))
		}
	}
}

func TestJoinRefuses(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.70:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for want, spoil := range map[string]func(*Options){
		"address already in use": func(o *Options) { o.Gossip = taken.Addr().String() },
		"there is no key":        func(o *Options) { o.Keys = new(keyFile).read },
		"key size":               func(o *Options) { o.Keys = func() ([][]byte, error) { return [][]byte{{1}}, nil } },
		"unreadable":             func(o *Options) { o.Keys = (&keyFile{err: errors.New("unreadable")}).read },
	} {
		options := optionsFor(70)
		options.Log = slog.New(slog.DiscardHandler)
		spoil(&options)
		if _, err := Join(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
