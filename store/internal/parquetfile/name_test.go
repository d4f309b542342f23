package parquetfile

import (
	"path"
	"testing"
	"time"
)

func TestOnlyTheNamesThatAreGivenParse(t *testing.T) {
	partition := Partition{Window: time.Minute, Set: "cpu", Day: 20_000}
	start := partition.Day.Start()
	want := Info{
		Set: "cpu", Window: time.Minute, From: start.Add(9*time.Hour + 5*time.Second), To: start.Add(24*time.Hour) - 1,
		Interval: 100 * time.Millisecond, First: 7, Last: 120, Level: 2, Part: 31,
	}
	const name = "090005-235959.i100000.s7-120.c2.p31.parquet"
	if got, ok := partition.ParseBase(name); !ok || got != want {
		t.Fatalf("got %+v, %v; want %+v", got, ok, want)
	}
	// Whatever one or two edits make of a name is refused, or else is the name of what it parses to.
	edits := func(name string) (edited []string) {
		for i := range len(name) + 1 {
			for _, text := range []string{"", "0", "6", "-", ".", "p", "+", ".c0", "99999999999999"} {
				edited = append(edited, name[:i]+text+name[i:], name[:i]+text+name[min(i+1, len(name)):])
			}
		}
		return edited
	}
	for _, base := range []string{name, "000000-000000.i0.s0-0.parquet", "000000-000000.i1.s1-1.p1.parquet"} {
		if _, ok := partition.ParseBase(base); !ok {
			t.Errorf("%s is refused", base)
		}
		for _, once := range edits(base) {
			for _, twice := range edits(once) {
				if info, ok := partition.ParseBase(twice); ok && path.Base(info.Name()) != twice {
					t.Fatalf("%s is taken for %s", twice, info.Name())
				}
			}
		}
	}
}
