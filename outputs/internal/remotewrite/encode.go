package remotewrite

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"strobe/internal/prom"
)

// The fields of the protocol's WriteRequest, TimeSeries, Label and Sample.
const (
	requestSeries = 1
	seriesLabel   = 1
	seriesSample  = 2
	labelName     = 1
	labelValue    = 2
	sampleValue   = 1
	sampleTime    = 2
)

// staleBits is the NaN that ends a series.
const staleBits = 0x7ff0000000000002

func appendMessage(dst []byte, field protowire.Number, message []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(dst, field, protowire.BytesType), message)
}

func appendLabel(dst []byte, l prom.Label) []byte {
	return appendMessage(dst, seriesLabel, appendMessage(appendMessage(nil, labelName, []byte(l.Name)), labelValue, []byte(l.Value)))
}

// encodeName gives the label that sorts before all others, which begin with a letter.
func encodeName(name string) []byte {
	return appendLabel(nil, prom.Label{Name: "__name__", Value: name})
}

// encodeLabels sorts them, and adds those of the site that they lack.
func encodeLabels(labels []prom.Label, site map[string]string) (encoded []byte) {
	for name, value := range site {
		if !slices.ContainsFunc(labels, func(l prom.Label) bool { return l.Name == name }) {
			labels = append(labels, prom.Label{Name: name, Value: value})
		}
	}
	slices.SortFunc(labels, func(a, b prom.Label) int { return cmp.Compare(a.Name, b.Name) })
	for _, l := range labels {
		encoded = appendLabel(encoded, l)
	}
	return encoded
}

// appendSample adds a series with one sample. Requests that are joined make one request.
func appendSample(dst, name, labels []byte, bits uint64, millis int64) []byte {
	var room [24]byte
	sample := protowire.AppendFixed64(protowire.AppendTag(room[:0], sampleValue, protowire.Fixed64Type), bits)
	sample = protowire.AppendVarint(protowire.AppendTag(sample, sampleTime, protowire.VarintType), uint64(millis))
	size := len(name) + len(labels) + protowire.SizeTag(seriesSample) + protowire.SizeBytes(len(sample))
	dst = protowire.AppendVarint(protowire.AppendTag(dst, requestSeries, protowire.BytesType), uint64(size))
	return appendMessage(append(append(dst, name...), labels...), seriesSample, sample)
}
