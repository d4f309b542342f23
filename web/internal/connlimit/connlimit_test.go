package connlimit

import (
	"net/netip"
	"testing"
)

func TestWhoMakesRoom(t *testing.T) {
	l := New(nil, 4)
	arrive := func(address string) (c, evicted *conn) {
		c = &conn{listener: l, from: netip.MustParseAddr(address)}
		return c, l.add(c)
	}
	held, _ := arrive("192.0.2.1")
	release := Protect(ConnContext(t.Context(), held))
	neighbour, _ := arrive("192.0.2.2")
	first, _ := arrive("192.0.2.1")
	second, _ := arrive("192.0.2.1")
	for range 10 {
		next, evicted := arrive("192.0.2.1")
		if evicted != first {
			t.Fatalf("%+v went, and not the oldest of the crowded address", evicted)
		}
		first, second = second, next
	}
	for _, c := range []*conn{neighbour, first, second} {
		Protect(ConnContext(t.Context(), c))
	}
	if late, evicted := arrive("192.0.2.3"); evicted != late {
		t.Errorf("%+v went, though it was held", evicted)
	}
	release()
	if _, evicted := arrive("192.0.2.3"); evicted != held {
		t.Errorf("%+v went, and not the one that was released", evicted)
	}
}
