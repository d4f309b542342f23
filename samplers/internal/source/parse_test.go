package source

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"testing"

	"strobe/metric"
)

func numberSamples() []string {
	return []string{
		"", "0", "007", "-0", "-", "+1", "--1", "1 ", "1x", "/", ":", "1.", ".5", ".", "1e", "1e3", "-1.5E-3", "e3", "1e999",
		"NaN", "Inf", "0x10", "0x1p3", "1_000", "18446744073709551615", "18446744073709551616", "18446744073709551620",
		"9223372036854775807", "9223372036854775808", "-9223372036854775808", "-9223372036854775809",
	}
}

func FuzzNumbersAgreeWithStrconv(f *testing.F) {
	for _, text := range numberSamples() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		wantUint, err := strconv.ParseUint(text, 10, 64)
		if got, ok := ParseUint([]byte(text)); ok != (err == nil) || ok && got != wantUint {
			t.Errorf("ParseUint(%q) = %d, %t", text, got, ok)
		}
		wantInt, err := strconv.ParseInt(text, 10, 64)
		if got, ok := ParseInt([]byte(text)); ok != (err == nil && text[0] != '+') || ok && got != wantInt {
			t.Errorf("ParseInt(%q) = %d, %t", text, got, ok)
		}
		wantFloat, err := strconv.ParseFloat(text, 64)
		if got, ok := ParseFloat([]byte(text)); ok != (err == nil && !strings.ContainsAny(text, "nNxX_")) || ok && got != wantFloat {
			t.Errorf("ParseFloat(%q) = %v, %t", text, got, ok)
		}
	})
}

func TestParseFloatDoesNotAllocate(t *testing.T) {
	for _, text := range []string{"1.5", "N/A", "1e", ""} {
		field := []byte(text)
		if allocs := testing.AllocsPerRun(5, func() { ParseFloat(field) }); allocs != 0 {
			t.Errorf("%q: %v allocations", text, allocs)
		}
	}
}

func FuzzLinesAndFields(f *testing.F) {
	f.Add([]byte("a  b\tc\r\n\n \xff\x00d"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var got [][]byte
		for rest := data; len(rest) > 0; {
			var line []byte
			line, rest = NextLine(rest)
			for field, line := NextField(line); len(field) > 0; field, line = NextField(line) {
				got = append(got, field)
			}
		}
		if want := bytes.FieldsFunc(data, func(r rune) bool { return r <= ' ' }); !slices.EqualFunc(got, want, bytes.Equal) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func FuzzSetFieldsAgreesWithSetScaled(f *testing.F) {
	for _, number := range numberSamples() {
		f.Add([]byte(number + " 1 2"))
		f.Add([]byte("  1 " + number + "\t2 3"))
		f.Add([]byte("1 2 " + number))
	}
	scales := []uint64{1, 512, 1}
	f.Fuzz(func(t *testing.T, line []byte) {
		var got, want metric.Row
		got.Reset(len(scales))
		want.Reset(len(scales))
		fields := bytes.FieldsFunc(line, func(r rune) bool { return r <= ' ' })
		wantCount, wantOK := min(len(fields), len(scales)), true
		for i, field := range fields[:wantCount] {
			wantOK = SetScaled(&want, i, field, scales[i]) && wantOK
		}
		count, ok := SetFields(&got, line, scales)
		if count != wantCount || ok != wantOK || !slices.Equal(got.Bits, want.Bits) || !slices.Equal(got.Known, want.Known) {
			t.Errorf("got %v, %d, %t; want %v, %d, %t", got, count, ok, want, wantCount, wantOK)
		}
	})
}

func TestSetFields(t *testing.T) {
	for _, c := range []struct {
		line, want string
		count      int
		ok         bool
	}{
		{" 1 2 3 4", "1,1024,3,", 3, true},
		{"1", "1,,,", 1, true},
		{"x 2 3", ",1024,3,", 3, false},
		{"1 36028797018963968 3", "1,,3,", 3, false},
	} {
		var row metric.Row
		row.Reset(3)
		count, ok := SetFields(&row, []byte(c.line), []uint64{1, 512, 1})
		got := ""
		for i := range row.Len() {
			got += row.Get(i, metric.Uint).String() + ","
		}
		if got != c.want || count != c.count || ok != c.ok {
			t.Errorf("%q: got %s %d, %t", c.line, got, count, ok)
		}
	}
}
