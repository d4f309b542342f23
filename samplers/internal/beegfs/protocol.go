package beegfs

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"math/bits"
	"net/netip"
	"slices"

	"strobe/internal/smallsort"
	"strobe/samplers/internal/source"
)

// A message is a header and a payload, with all numbers little-endian.
const (
	headerBytes = 40
	prefixAt    = 8
	typeAt      = 16
	userAt      = 20
	prefix      = 0x42474653 << 32
	// longestMessage has room for the 56 KiB at which a server ends a page.
	longestMessage = 64 << 10

	// An answer's type is its request's plus one. BeeGFS 8.2 widened addresses and counts to 128 bits, for IPv6.
	typeClientStats     = 1031
	typeWideClientStats = 1033
	typeAuthenticate    = 4007
)

// A page begins with these elements. Then each client has its address, and its counts.
const (
	pageCounts  = 0
	pageLayout  = 2
	pageClients = 8

	knownLayout = 1
)

var (
	wire         = binary.LittleEndian
	errMalformed = fmt.Errorf("its answer has %w", source.ErrMalformed)
)

func send(w io.Writer, messageType uint16, payload []byte) error {
	message := append(make([]byte, headerBytes), payload...)
	wire.PutUint32(message, uint32(len(message)))
	wire.PutUint64(message[prefixAt:], prefix)
	wire.PutUint16(message[typeAt:], messageType)
	wire.PutUint32(message[userAt:], ^uint32(0)) // no user's
	_, err := w.Write(message)
	return err
}

func receive(r io.Reader, messageType uint16) (payload []byte, err error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	length := wire.Uint32(header[:])
	if wire.Uint64(header[prefixAt:]) != prefix || wire.Uint16(header[typeAt:]) != messageType || length < headerBytes || length > longestMessage {
		return nil, errMalformed
	}
	payload = make([]byte, length-headerBytes)
	_, err = io.ReadFull(r, payload)
	return payload, err
}

// authenticate gets no answer. A server that disagrees hangs up.
func authenticate(w io.Writer, hash uint64) error {
	return send(w, typeAuthenticate, wire.AppendUint64(nil, hash))
}

// key is an address as a server sorts it: its bytes, taken for a little-endian number.
type key struct{ high, low uint64 }

func (a key) compare(b key) int {
	return cmp.Or(cmp.Compare(a.high, b.high), cmp.Compare(a.low, b.low))
}

func keysOf(addresses []netip.Addr, wide bool) (keys []key) {
	for _, address := range addresses {
		switch bytes := address.As16(); {
		case wide:
			keys = append(keys, key{wire.Uint64(bytes[8:]), wire.Uint64(bytes[:8])})
		case address.Is4():
			keys = append(keys, key{low: uint64(wire.Uint32(bytes[12:]))})
		}
	}
	smallsort.Stable(keys, key.compare)
	return slices.Compact(keys)
}

// askForClients returns the counts of those addresses that the server knows. A request gets the page of
// clients that come after a key, so it names the one just before ours, and the rest of the list is never sent.
func askForClients(conn io.ReadWriter, wide bool, addresses []netip.Addr) (lists map[key][]uint64, err error) {
	lists = map[key][]uint64{}
	for keys := keysOf(addresses, wide); len(keys) > 0; {
		low, borrow := bits.Sub64(keys[0].low, 1, 0)
		messageType, after := uint16(typeClientStats), wire.AppendUint64(nil, low)
		if wide {
			messageType, after = typeWideClientStats, wire.AppendUint64(after, keys[0].high-borrow)
		}
		if err := send(conn, messageType, after); err != nil {
			return nil, err
		}
		payload, err := receive(conn, messageType+1)
		if err != nil {
			return nil, err
		}
		found, last, err := readPage(payload, len(after), keys)
		if err != nil {
			return nil, err
		}
		maps.Copy(lists, found)
		keys = slices.DeleteFunc(keys[1:], func(k key) bool { return k.compare(last) <= 0 })
	}
	return lists, nil
}

// readPage returns the counts of the wanted clients, and the page's last key. An element has size bytes.
func readPage(payload []byte, size int, wanted []key) (lists map[key][]uint64, last key, err error) {
	const lengthAndCount = 8
	if len(payload) < lengthAndCount {
		return nil, last, errMalformed
	}
	count, elements := uint64(wire.Uint32(payload[4:])), payload[lengthAndCount:]
	if count == 0 {
		return nil, key{^uint64(0), ^uint64(0)}, nil // the list ends before our address
	}
	if count < pageClients || count*uint64(size) != uint64(len(elements)) {
		return nil, last, errMalformed
	}
	at := func(i uint64) uint64 { return wire.Uint64(elements[i*uint64(size):]) }
	counts := at(pageCounts)
	if at(pageLayout) != knownLayout || counts >= count || (count-pageClients)%(counts+1) != 0 {
		return nil, last, errMalformed
	}
	lists = map[key][]uint64{}
	for i := uint64(pageClients); i < count; i += counts + 1 {
		last = key{low: at(i)}
		if size > 8 {
			last.high = wire.Uint64(elements[i*uint64(size)+8:])
		}
		if slices.Contains(wanted, last) {
			list := make([]uint64, counts)
			for j := range counts {
				list[j] = at(i + 1 + j)
			}
			lists[last] = list
		}
	}
	return lists, last, nil
}

// hashSecret makes of the content of connAuthFile what a connection presents.
func hashSecret(secret []byte, isVersion7 bool) uint64 {
	if isVersion7 {
		half := len(secret) / 2
		return uint64(superFastHash(secret[:half]))<<32 | uint64(superFastHash(secret[half:]))
	}
	sum := sha256.Sum256(secret)
	return wire.Uint64(sum[:])
}

// superFastHash is Paul Hsieh's. It takes a last odd byte with a sign, as servers on x86 do.
func superFastHash(data []byte) uint32 {
	hash := uint32(len(data))
	pair := func(i int) uint32 { return uint32(wire.Uint16(data[i:])) }
	for ; len(data) >= 4; data = data[4:] {
		hash += pair(0)
		hash ^= hash<<16 ^ pair(2)<<11
		hash += hash >> 11
	}
	switch len(data) {
	case 3:
		hash += pair(0)
		hash ^= hash<<16 ^ uint32(int8(data[2]))<<18
		hash += hash >> 11
	case 2:
		hash += pair(0)
		hash ^= hash << 11
		hash += hash >> 17
	case 1:
		hash += uint32(int8(data[0]))
		hash ^= hash << 10
		hash += hash >> 1
	}
	for _, shifts := range [][2]int{{3, 5}, {4, 17}, {25, 6}} {
		hash ^= hash << shifts[0]
		hash += hash >> shifts[1]
	}
	return hash
}
