package journal

import (
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"sync"
	"time"

	"strobe/metric"
	"strobe/store/internal/merge"
)

// index says which streams a segment has, and where in the file each node's tables are. A Segment shares it with its
// snapshots, which pass over what came after them. So a snapshot costs nothing for each stream.
type index struct {
	// mu is held by the parser to write, and by all others to read.
	mu      sync.Mutex
	nodes   []*node
	byName  map[string]*node
	streams []streamEntry
	kinds   []kind
	kindIDs map[kind]int32
}

func newIndex(nodes int) *index {
	return &index{nodes: make([]*node, 0, nodes), byName: make(map[string]*node, nodes), kindIDs: map[kind]int32{}}
}

// kind is what the streams of like nodes share.
type kind struct {
	schema   *metric.Schema
	interval time.Duration
	day      Day
}

func (x *index) kindID(k kind) int32 {
	id, known := x.kindIDs[k]
	if !known {
		id = int32(len(x.kinds))
		x.kinds, x.kindIDs[k] = append(x.kinds, k), id
	}
	return id
}

type node struct {
	name string
	id   int32
	// position is its last entry in Positions, and lastStream the last that it has declared. Each is -1 for none.
	position, lastStream int32
	tables               extents
}

func (x *index) addNode(n *node, name string) {
	n.name, n.id, n.position, n.lastStream = name, int32(len(x.nodes)), -1, -1
	x.nodes, x.byName[name] = append(x.nodes, n), n
}

// streamEntry has no pointers, since a large cluster has too many for the garbage collector to visit.
type streamEntry struct {
	node, kind int32
	// previous is the stream that the node declared before this one, or -1.
	previous int32
	// size counts its tables' bytes, each with its length.
	size int32
	// tick is that of its last table, and from and to are the lowest and the highest.
	tick, from, to metric.Time
	// unordered is set if some tick was not after all before it.
	unordered bool
}

func (e *streamEntry) addTable(table []byte, interval time.Duration) {
	step, _ := binary.Varint(table)
	e.tick = e.tick.Add(interval) + metric.Time(step)
	if e.size == 0 {
		e.from, e.to = e.tick, e.tick
	} else {
		e.unordered = e.unordered || e.tick <= e.to
		e.from, e.to = min(e.from, e.tick), max(e.to, e.tick)
	}
	lengthBytes := (bits.Len(uint(len(table)|1)) + 6) / 7
	e.size += int32(lengthBytes + len(table))
}

// reaches reports whether any of the stream's tables may be selected.
func (e *streamEntry) reaches(selection *merge.Selection, interval time.Duration) bool {
	from, to := selection.Bounds(interval)
	return e.size > 0 && e.from <= to && e.to >= from
}

// extents are stretches of a segment's file that hold whole items. All tables of a batch are usually one.
type extents struct {
	// encoded has two uvarints for each: its offset less the end of the one before, and its size. It only grows.
	encoded []byte
	// end is that of the last, and sum is the CRC-32C of the bytes of all.
	end, sum uint32
}

func (e *extents) add(offset int64, items []byte) {
	e.encoded = binary.AppendUvarint(e.encoded, uint64(uint32(offset)-e.end))
	e.encoded = binary.AppendUvarint(e.encoded, uint64(len(items)))
	e.end, e.sum = uint32(offset)+uint32(len(items)), crc32.Update(e.sum, castagnoli, items)
}

func (e *extents) each(yield func(offset, size uint32) bool) {
	var end uint32
	for rest := e.encoded; len(rest) > 0; {
		gap, n := binary.Uvarint(rest)
		size, m := binary.Uvarint(rest[max(n, 0):])
		offset := end + uint32(gap)
		if n <= 0 || m <= 0 || !yield(offset, uint32(size)) {
			return
		}
		rest, end = rest[n+m:], offset+uint32(size)
	}
}
