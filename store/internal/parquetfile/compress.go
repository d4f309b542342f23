package parquetfile

import (
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
)

// These hold buffers and no state. Making them costs more than a small file does. A pool gives each CPU the
// one that is in its cache.
var (
	compressors = sync.Pool{New: func() any {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithAllLitEntropyCompression(true),
			zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<17))
		return e
	}}
	decompressors = sync.Pool{New: func() any {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(largestPage), zstd.WithDecoderConcurrency(1))
		return d
	}}
)

const (
	largestPage = 256 << 20
	// smallPage is the size up to which compressing saves too little to pay for starting.
	smallPage = 48
)

// compress returns a page in the memory of dst. The codec is Snappy or zstd.
func compress(dst, page []byte, codec format.CompressionCodec) []byte {
	if codec == format.Snappy {
		return s2.EncodeSnappy(slices.Grow(dst[:0], s2.MaxEncodedLen(len(page))), page)
	}
	if len(page) <= smallPage {
		return appendStored(dst[:0], page)
	}
	e := compressors.Get().(*zstd.Encoder)
	defer compressors.Put(e)
	return e.EncodeAll(page, dst[:0])
}

func decompress(dst, page []byte, codec format.CompressionCodec) ([]byte, error) {
	switch codec {
	case format.Snappy:
		size, err := s2.DecodedLen(page)
		if err != nil || size > largestPage {
			return nil, errPage
		}
		return s2.Decode(slices.Grow(dst[:0], size), page)
	case format.Zstd:
		d := decompressors.Get().(*zstd.Decoder)
		defer decompressors.Put(d)
		return d.DecodeAll(page, dst[:0])
	}
	return nil, errPage
}

// appendStored appends a zstd frame that holds a small page as it is.
func appendStored(dst, data []byte) []byte {
	const magic, oneSegmentOfKnownSize, lastRawBlock = "\x28\xb5\x2f\xfd", 0x20, 1
	dst = append(append(dst, magic...), oneSegmentOfKnownSize, byte(len(data)))
	header := len(data)<<3 | lastRawBlock
	return append(append(dst, byte(header), byte(header>>8), byte(header>>16)), data...)
}
