package csvin

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	_ "time/tzdata"

	"golang.org/x/text/encoding/unicode"

	"strobe/internal/csvtext"
	"strobe/internal/rowcodec"
	"strobe/internal/textfile"
	"strobe/metric"
)

// read returns a line for each row, and the warnings. Columns "bytes" and "note"
// are declared. It fails the test on a table that the journal would not take.
func read(t *testing.T, text string, options Options) (rows []string, warnings string, err error) {
	t.Helper()
	var log strings.Builder
	options.Set, options.Log = "x", slog.New(slog.NewTextHandler(&log, nil))
	options.Describe = func(_, name string) (metric.Metric, Certainty) {
		m := metric.Metric{Name: name, Kind: metric.Gauge}
		if name == "note" {
			m.Type = metric.Text
		} else if name != "bytes" {
			return m, Unknown
		}
		return m, Declared
	}
	err = NewParser(options, func(node string, table *metric.Table) error {
		if err := table.Schema.Validate(); err != nil {
			t.Fatal(err)
		}
		if _, err := rowcodec.NewEncoder(table.Schema, 0).Append(nil, table); err != nil {
			t.Fatal(err)
		}
		for _, row := range table.Rows {
			line := fmt.Sprintf("%s %s/%s/%s", table.Time, node, row.Instance, row.Job)
			for i, m := range table.Schema.Metrics {
				line += fmt.Sprintf(" %s=%s", m.Name, row.Get(i, m.Type))
			}
			rows = append(rows, line)
		}
		return nil
	}).Read("f", iotest.HalfReader(strings.NewReader(text)))
	return rows, log.String(), textfile.InFile("f", err)
}

// outcome is the rows, or the error, as one string.
func outcome(t *testing.T, text string, options Options) string {
	t.Helper()
	rows, _, err := read(t, text, options)
	if err != nil {
		return err.Error()
	}
	return strings.Join(rows, "; ")
}

const (
	header = "time,node,instance,job_id,v,s\n"
	row1   = "2026-02-01T00:00:00Z,n1,sda,7,41.5,é\n"
	row2   = "2026-02-01T00:00:01Z,n1,,,12,x\n"
	plain  = header + row1 + row2
)

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text)) // to memory
	_ = w.Close()
	return out.String()
}

func sameFiles() map[string]string {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	return map[string]string{
		"plain":            plain,
		"Windows":          "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"Windows-1252":     strings.ReplaceAll(plain, "é", "\xe9"),
		"old Mac":          strings.ReplaceAll(plain, "\n", "\r"),
		"UTF-16":           utf16,
		"gzip":             zipped(plain),
		"German":           "sep=;\n" + strings.NewReplacer(",", ";", ".", ",").Replace(plain),
		"tabs":             strings.ReplaceAll(plain, ",", "\t"),
		"padded":           strings.ReplaceAll(plain, ",", " , "),
		"quoted":           `"` + strings.TrimSuffix(strings.NewReplacer(",", `","`, "\n", "\"\n\"").Replace(plain), `"`),
		"title":            "Export of \"n1\nMade,2026-02-02T00:00:00Z\n\n#Time,NODE,Instance,Job ID,v,s\n" + row1 + row2,
		"empty rows":       header + "\n" + row1 + ",,,,,\n" + row2 + " \n",
		"trailing commas":  strings.ReplaceAll(plain, "\n", ",,\n"),
		"joined":           header + row1 + "\ufeff" + header + row2,
		"no last line end": strings.TrimSuffix(strings.ReplaceAll(plain, ",x", `,"x"`), "\n"),
		"NULL for no job":  strings.ReplaceAll(plain, ",,,", ",,NULL,"),
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const want = "2026-02-01T00:00:00.000Z n1/sda/7 v=41.5 s=é; 2026-02-01T00:00:01.000Z n1// v=12 s=x"
	for name, text := range sameFiles() {
		if got := outcome(t, text, Options{}); got != want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestFaultsNameFileLineAndCause(t *testing.T) {
	const numbers = "time,node,v\n1769904000,n1,1234\n"
	for want, text := range map[string]string{
		"f: the file is empty":                        "",
		"f: no header":                                row1,
		"f: this is a workbook":                       "PK\x03\x04....",
		"f:2: a row of data comes before":             "title\n" + row1 + header + row2,
		"f:1: two columns are named v":                "time,node,v,V\n",
		"f:1: set x has 0 metrics":                    "time,node\n",
		"f:4: the header has 6 fields, and this":      plain + "2026-02-01T00:00:02Z,n1\n",
		`f:3: field 4, "5", has no name`:              numbers + "1769904001,n1,1,5\n",
		`f:3: the file stops after "12"`:              numbers + "1769904001,n1,12",
		`f:3: the file stops after ""`:                numbers + "1769904001,n1,",
		"f:3: a quote is never closed":                numbers + "1769904001,n1,\"12\n\n",
		"f:3: text follows a closing quote":           numbers + "1769904001,n1,\"1\"2\n",
		"f:3: a row of more than 4 MiB":               numbers + strings.Repeat("x", 5<<20),
		`f:3: time "Total"`:                           numbers + "Total,,1234\n",
		`f:3: node name "../../etc"`:                  numbers + "1769904001,../../etc,1\n",
		`f:4: job ID "a b"`:                           header + strings.Replace(row2, "x", "\"x\ny\"", 1) + strings.Replace(row1, ",7,", ",a b,", 1),
		`f:2: offset_us "0.5"`:                        "time,node,offset_us,v\n1769904000,n1,0.5,1\n",
		"f:2: column bytes: -1 is negative":           "time,node,bytes\n1769904000,n1,-1\n",
		`f:2: column bytes: "12 GB" is not a number`:  "time,node,bytes\n1769904000,n1,12 GB\n",
		"f:2: column note: a text may have at most 1": "time,node,note\n1769904000,n1," + strings.Repeat("x", 1025) + "\n",
	} {
		if got := outcome(t, text, Options{}); !strings.HasPrefix(got, want) {
			t.Errorf("got %.200s\nwant %s", got, want)
		}
	}
	whole := zipped(plain)
	if got := outcome(t, whole[:len(whole)-6], Options{}); !strings.HasSuffix(got, "unexpected EOF") {
		t.Errorf("a cut gzip file gave %s", got)
	}
}

func TestDoubtsAreLogged(t *testing.T) {
	for want, text := range map[string]string{
		"no line end":  "time,node,v\n1769904000,n1,12",
		"read as text": "time,node,v\n1769904000,n1,12%\n",
	} {
		if rows, warnings, err := read(t, text, Options{}); err != nil || len(rows) != 1 || !strings.Contains(warnings, want) {
			t.Errorf("got %q, %q, %v; want a row and %q", rows, warnings, err, want)
		}
	}
}

func TestRowThatResemblesHeaderIsKept(t *testing.T) {
	if got := outcome(t, "time,node,instance,v\n1769904000,node,time,1\n", Options{}); got != "2026-02-01T00:00:00.000Z node/time/ v=1" {
		t.Errorf("got %s", got)
	}
}

func TestColumnsOfValues(t *testing.T) {
	for _, c := range []struct {
		delimiter    string
		decimal      byte
		values, want string
	}{
		{",", 0, "18446744073709551615|+5|007|1e3|12.0|-0", "18446744073709551615|5|7|1000|12|0"},
		{",", 0, "-9223372036854775808|9223372036854775807|−3", "-9223372036854775808|9223372036854775807|-3"},
		{",", 0, "1|NaN|n/a||-|0", "1|||||0"},
		{",", 0, "1 234|1'234.5|1,234,567|1,234|.5", "1234|1234.5|1234567|1234|0.5"},
		{",", 0, "1.234", "1.234"},
		{",", 0, "0.5|1234567890123456800|1e-07", "0.5|1234567890123456800|1e-07"},
		{";", 0, "1.234|0.125", "1.234|0.125"},
		{";", 0, "1,234|41,5|1.234|1.234,5", "1.234|41.5|1234|1234.5"},
		{";", ',', "1.234|1,234", "1234|1.234"},
		{";", '.', "1.234|1,234", "1.234|1234"},
		{",", 0, "5.14.0|none|10.0.0.1", "5.14.0|none|10.0.0.1"},

		{",", 0, "1,234", `f:2: "1,234" may have decimals or thousands`},
		{";", 0, "7|1.234", `f:3: "1.234" may have decimals or thousands`},
		{"\t", 0, "1.234|41,5", `f:2: "1.234" may have decimals or thousands`},
		{",", 0, "1,234|41.5", `f:2: "1,234" may have decimals or thousands`},
		{",", 0, "10.100.200.123", `f:2: "10.100.200.123" may have`},
		{";", 0, "41,5|41.5", `f:3: column v: "41.5" has another decimal mark than "41,5" in line 2`},
		{";", ',', "41.5", `f:2: column v: "41.5" is not a number with the decimal mark ','`},
		{",", 0, "1|inf", `f:3: column v: "inf" is not a number; correct the cell`},
		{",", 0, "#DIV/0!|1", `f:3: column v: "1" is a number, but "#DIV/0!" in line 2 is not`},
		{",", 0, "none|busy", `f:3: column v: "busy" is text, and "none" earlier`},
		{",", 0, "9007199254740993|0.5", "f:3: column v: the values need floating point, which would round 9007199254740993"},
	} {
		text := strings.Join([]string{"time", "node", "v"}, c.delimiter) + "\n"
		for value := range strings.SplitSeq(c.values, "|") {
			text += strings.Join([]string{"1769904000", "n1", `"` + value + `"`}, c.delimiter) + "\n"
		}
		got := outcome(t, text, Options{Decimal: c.decimal})
		got = strings.NewReplacer("; 2026-02-01T00:00:00.000Z n1// v=", "|", "2026-02-01T00:00:00.000Z n1// v=", "").Replace(got)
		if got != c.want && (!strings.HasPrefix(c.want, "f:") || !strings.HasPrefix(got, c.want)) {
			t.Errorf("%s: got %s, want %s", c.values, got, c.want)
		}
	}
}

func TestTimes(t *testing.T) {
	denver, err := time.LoadLocation("America/Denver")
	if err != nil {
		t.Fatal(err)
	}
	const midnight = "2026-02-01T00:00:00.000Z"
	for field, want := range map[string]string{
		"2026-02-01 01:00:00+01":      midnight,
		"2026-02-01t01:00:00+0100":    midnight,
		"2026/02/01 00:00 UTC":        midnight,
		"2026-01-31 17:00:00":         midnight,
		"1769904000":                  midnight,
		"1769904000000":               midnight,
		"1769904000,25":               "2026-02-01T00:00:00.250Z",
		"1769904000000001":            "2026-02-01T00:00:00.000001Z",
		"1769904000000001999":         "2026-02-01T00:00:00.000001Z",
		"2025-11-02T01:30:00":         "twice or never",
		"2026-03-08T02:30:00":         "twice or never",
		"20260201000000":              "not a plausible count",
		"202602010000":                "not a plausible count",
		"46054.5":                     "not a plausible count",
		"1.7699E+09":                  "neither like",
		"01/02/2026 00:00":            "neither like",
		"1969-12-31T23:59:59.999999Z": "not between 1970 and 9999",
	} {
		if at, err := textfile.ParseTime(field, denver); err == nil && at.String() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %s, %v, want %s", field, at, err, want)
		}
	}
	if _, err := textfile.ParseTime("2026-02-01 00:00:00", nil); err == nil || !strings.Contains(err.Error(), "--timezone") {
		t.Errorf("a time with no zone gave %v", err)
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range sameFiles() {
		f.Add(text)
	}
	f.Add("time;node;offset_us;bytes;v\n1769904000,5;n1;-3;1.234;-1 234,5e3\n")
	f.Fuzz(func(t *testing.T, text string) {
		if _, _, err := read(t, text, Options{Zone: time.UTC}); err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("the file is not named in %v", err)
		}
	})
}

func FuzzTextRoundTrip(f *testing.F) {
	for _, text := range []string{" a ", "a\r\nb\rc", `"`, "'", "'=1", "-3", "\t", "none", "a\u00a0", "\vb", "1,234"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = metric.CleanText(text)
		field := string(csvtext.Append(nil, text))
		got := outcome(t, "time,node,instance,note\n1769904000,n1,"+field+","+field+"\n", Options{})
		if want := "2026-02-01T00:00:00.000Z n1/" + text + "/ note=" + text; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
