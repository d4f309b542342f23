package parquetfile

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"

	"github.com/parquet-go/parquet-go/format"

	"strobe/internal/rowcodec"
)

var (
	errPage     = errors.New("a page is not stored as Strobe stores it")
	errChecksum = errors.New("a checksum does not match")
)

// Thrift's compact protocol, as far as a page's header needs it.
const (
	nextInt32           = 0x15
	dataPageField       = 0x1c
	dictionaryPageField = 0x3c
	endOfStruct         = 0
)

type pageHeader struct {
	kind      format.PageType
	plainSize int
	// values counts nulls too.
	values   int
	encoding format.Encoding
}

func appendInt32s(dst []byte, values ...int32) []byte {
	for _, v := range values {
		dst = binary.AppendVarint(append(dst, nextInt32), int64(v))
	}
	return dst
}

func appendPage(dst []byte, h pageHeader, compressed []byte) []byte {
	dst = appendInt32s(dst, int32(h.kind), int32(h.plainSize), int32(len(compressed)), int32(crc32.ChecksumIEEE(compressed)))
	if h.kind == format.DictionaryPage {
		dst = appendInt32s(append(dst, dictionaryPageField), int32(h.values), int32(h.encoding))
	} else {
		dst = appendInt32s(append(dst, dataPageField), int32(h.values), int32(h.encoding), int32(format.RLE), int32(format.RLE))
	}
	return append(append(dst, endOfStruct, endOfStruct), compressed...)
}

// parsePage checks a page, and decompresses it into buffer. The checksum leaves out the
// header, so the caller must compare the kind, the values and the encoding with the footer.
func parsePage(page, buffer []byte, codec format.CompressionCodec) (h pageHeader, content []byte, err error) {
	r := rowcodec.NewReader(page)
	expect := func(b byte) {
		if r.Byte() != b {
			r.Fail(errPage)
		}
	}
	field := func() int { expect(nextInt32); return int(int32(r.Varint())) }
	h.kind, h.plainSize = format.PageType(field()), field()
	size, sum := field(), uint32(field())
	if h.kind == format.DictionaryPage {
		expect(dictionaryPageField)
		h.values, h.encoding = field(), format.Encoding(field())
	} else {
		expect(dataPageField)
		h.values, h.encoding = field(), format.Encoding(field())
		for range 2 { // the encodings of the levels
			expect(nextInt32)
			expect(byte(format.RLE) << 1)
		}
	}
	expect(endOfStruct)
	expect(endOfStruct)
	if r.Err() != nil || r.Len() != size {
		return h, nil, errPage
	}
	compressed := r.Take(size)
	if crc32.ChecksumIEEE(compressed) != sum {
		return h, nil, errChecksum
	}
	content, err = decompress(buffer, compressed, codec)
	if err == nil && len(content) != h.plainSize {
		err = errPage
	}
	return h, content, err
}

// checksum is for the footer and the indexes, for which Parquet has none. The
// footer's stands just before it, where other readers do not look.
func checksum(data []byte) string {
	return hex.EncodeToString(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(data)))
}

const checksumBytes = 8

// run is a value that repeats: a definition level, or an index into a dictionary.
type run struct{ value, count int }

type runs []run

func (r *runs) add(value, count int) {
	if n := len(*r); n > 0 && (*r)[n-1].value == value {
		(*r)[n-1].count += count
	} else {
		*r = append(*r, run{value, count})
	}
}

// encode appends Parquet's hybrid of runs and packed bits, with runs alone.
func (r runs) encode(dst []byte, bitWidth int) []byte {
	for _, run := range r {
		dst = run.encode(dst, bitWidth)
	}
	return dst
}

func (r run) encode(dst []byte, bitWidth int) []byte {
	dst = binary.AppendUvarint(dst, uint64(r.count)<<1)
	for shift := 0; shift < bitWidth; shift += 8 {
		dst = append(dst, byte(r.value>>shift))
	}
	return dst
}

// decodeRuns reads runs of values below limit, which must add up to total.
func decodeRuns(dst runs, data []byte, bitWidth, limit, total int) (runs, error) {
	r := rowcodec.NewReader(data)
	for dst = dst[:0]; r.Len() > 0; {
		header, value := r.Count("a run", 2*total), 0
		for shift := 0; shift < bitWidth; shift += 8 {
			value |= int(r.Byte()) << shift
		}
		if header&1 != 0 || header == 0 || value < 0 || value >= limit {
			return nil, errPage
		}
		dst, total = append(dst, run{value, header >> 1}), total-header>>1
	}
	if r.Err() != nil || total != 0 {
		return nil, errPage
	}
	return dst, nil
}
