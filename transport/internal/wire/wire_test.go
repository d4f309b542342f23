package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"strobe/internal/rowcodec"
	"strobe/metric"
)

func sampleFrames(t testing.TB) []byte {
	schema := &metric.Schema{Set: "s", Metrics: []metric.Metric{
		{Name: "n", Kind: metric.Counter}, {Name: "f", Kind: metric.Gauge, Type: metric.Float}, {Name: "t", Kind: metric.Gauge, Type: metric.Text},
	}}
	var encoder Encoder
	var frames []byte
	for seq := uint64(1); seq <= 3; seq++ {
		table := &metric.Table{Schema: schema, Time: metric.Time(seq) * 1e6, Interval: time.Second}
		row := table.Add(fmt.Sprint("i", seq/2))
		row.SetUint(0, seq*10)
		row.Set(1, metric.FloatValue(0.1))
		row.Set(2, metric.TextValue("x"))
		if err := encoder.AddTable(table); err != nil {
			t.Fatal(err)
		}
		encoder.AddSpan(metric.Span{Job: "7", Node: "n1"})
		frames = AppendFrame(frames, FrameBatch, 1, encoder.Seal(nil, seq))
	}
	loss, _ := encoder.AppendBatch(nil, &metric.Batch{First: 4, Last: 9, Gaps: []metric.Gap{{Reason: metric.GapOverflow}}, Settled: 5})
	return AppendFrame(frames, FrameBatch, 1, loss)
}

// decodeFrames decodes as a root does, and checks that whatever is accepted can be stored.
func decodeFrames(t testing.TB, data []byte) (tables int, err error) {
	frames, decoder := NewFrameReader(bytes.NewReader(data)), NewDecoder(&rowcodec.SchemaCache{})
	for {
		frame, err := frames.Next()
		switch {
		case err != nil:
		case frame.Type == FrameContext:
			err = decoder.Restore(frame.Payload, func(*metric.Table) {})
		case frame.Type == FramePartial:
			_, err = ParsePartial(frame.Payload)
		default:
			err = decoder.Decode(frame.Payload, &metric.Batch{}, func(table *metric.Table) {
				tables++
				if _, err := rowcodec.NewEncoder(table.Schema, table.Interval).Append(nil, table); err != nil || table.Schema.Validate() != nil {
					t.Errorf("accepted a table that cannot be stored: %v", err)
				}
			})
		}
		if err != nil {
			return tables, err
		}
	}
}

func FuzzFrames(f *testing.F) {
	f.Add(sampleFrames(f))
	f.Add(AppendFrame(nil, FramePartial, 1, AppendPartial(nil, Partial{Rule: []byte("{}"), From: []Contributor{{Stream: 3}}})))
	f.Fuzz(func(t *testing.T, data []byte) { _, _ = decodeFrames(t, data) })
}

func TestEveryCutIsAnErrorOrAFrameBoundary(t *testing.T) {
	data, boundaries := sampleFrames(t), 0
	for size := range len(data) + 1 {
		switch _, err := decodeFrames(t, data[:size]); {
		case errors.Is(err, io.EOF):
			boundaries++
		case !errors.Is(err, io.ErrUnexpectedEOF):
			t.Fatalf("cut at %d: %v", size, err)
		}
	}
	if tables, _ := decodeFrames(t, data); boundaries != 5 || tables != 3 {
		t.Errorf("%d boundaries and %d tables", boundaries, tables)
	}
}

func TestBadFrames(t *testing.T) {
	batch := func(payload string) string { return string(AppendFrame(nil, FrameBatch, 1, []byte(payload))) }
	for want, data := range map[string]string{
		"unknown frame type 71":     "GET / HTTP/1.1\r\n",
		"the limit is 16777216":     "\x05\x00\x00\x00\x01\x01\x00\x00\x01",
		"the limit is 65536":        "\x01\x00\x00\x00\x01\x00\x01\x00\x01",
		"impossible batch numbers":  batch("\x00\x00"),
		"unknown batch item 9":      batch("\x01\x00\x09"),
		"which was not declared":    batch("\x01\x00\x02\x00"),
		"job ID":                    batch("\x01\x00\x03\x02{}"),
		"may have 65536 items":      batch("\x01\x00" + strings.Repeat("\x05", maxBatchItems+1)),
		"ends in the middle":        batch("\x01\x00\x03\x7f"),
		"a set's slot is 3, and th": batch("\x01\x00\x01\x03"),
	} {
		if _, err := decodeFrames(t, []byte(data)); !strings.Contains(err.Error(), want) {
			t.Errorf("got %q, want %q", err, want)
		}
	}
}

// An unchanged row takes one byte, so a small frame could stand for gigabytes.
func TestExpansionIsBounded(t *testing.T) {
	table := &metric.Table{Schema: &metric.Schema{Set: "s"}}
	for i := range metric.MaxMetrics {
		table.Schema.Metrics = append(table.Schema.Metrics, metric.Metric{Name: fmt.Sprint("m", i), Kind: metric.Gauge})
	}
	for i := range metric.MaxTableValues / metric.MaxMetrics {
		table.Add(fmt.Sprint(i))
	}
	var encoder Encoder
	for range 10 {
		if err := encoder.AddTable(table); err != nil || !encoder.Full() {
			t.Fatal(err, encoder.Full())
		}
	}
	tables, err := decodeFrames(t, AppendFrame(nil, FrameBatch, 1, encoder.Seal(nil, 1)))
	if tables > 5 || !strings.Contains(err.Error(), "4194304 values") {
		t.Errorf("decoded %d tables, then %v", tables, err)
	}
}

func TestVersionsAreNegotiated(t *testing.T) {
	for greeting, want := range map[string]string{
		"STRB\x01\x01": "<nil>", "STRB\x01\x09": "<nil>", "STRB\x02\x03": "the peer speaks protocol versions 2 to 3",
		"GET /x": "the peer does not speak", "\x16\x03\x01\x00\x00\x00": "the peer uses TLS", TLSRequired: "the peer uses TLS",
	} {
		var answer bytes.Buffer
		err := Answer(struct {
			io.Reader
			io.Writer
		}{strings.NewReader(greeting), &answer})
		if got := fmt.Sprint(err); !strings.HasPrefix(got, want) || answer.String() != "STRB\x01\x01" {
			t.Errorf("%q: got %q and answered %q", greeting, got, answer.String())
		}
	}
}
