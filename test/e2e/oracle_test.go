package e2e

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

const window = 2 * time.Second

// reduceBy returns a rule, named by_WHAT, with every operation that gives a number.
func reduceBy(what string) string {
	rule := fmt.Sprintf("[[reduce]]\nname = 'by_%s'\nset = 'file'\nwindow = '%s'\nby = '%[1]s'\n"+
		"ops = ['min', 'max', 'mean', 'sum', 'last', 'stddev', 'p90']\n"+
		"derived = { spent_joules = 'level_watts * uptime_seconds' }\n", what, window)
	if what == "group" {
		rule += "groups = { low = 'n[1-2]', odd = 'n[1,3,5]' }\n"
	}
	return rule
}

// keysOf returns the node and job_id of each row of reduceBy's rule that a raw row goes into.
func keysOf(what string, r row) (keys []string) {
	switch {
	case what == "node":
		return []string{r["node"] + " "}
	case what == "cluster":
		return []string{"all "}
	case what == "job" && r["job_id"] != "":
		return []string{"all " + r["job_id"]}
	case what == "group":
		for group, nodes := range map[string]string{"low": "n1 n2", "odd": "n1 n3 n5"} {
			if slices.Contains(strings.Fields(nodes), r["node"]) {
				keys = append(keys, group+" ")
			}
		}
	}
	return keys
}

// reading is a raw row, with a counter as its rate, and with the derived metric.
type reading struct {
	row
	tick   time.Time
	values map[string]float64
}

func (s *site) readings() (all []reading) {
	t := s.t
	previous := map[string]row{}
	for _, r := range s.query("file") {
		level, uptime := number(t, r["level_watts"]), number(t, r["uptime_seconds"])
		values := map[string]float64{"level_watts": level, "uptime_seconds": uptime, "spent_joules": level * uptime}
		node := s.nodes[slices.IndexFunc(s.nodes, func(h *host) bool { return h.name == r["node"] })]
		if before := previous[node.name]; before != nil && slices.ContainsFunc(node.lives, func(l *life) bool {
			return l.holds(readAt(t, before)) && l.holds(readAt(t, r))
		}) {
			values["switched_tasks"] = (number(t, r["switched_tasks"]) - number(t, before["switched_tasks"])) / readAt(t, r).Sub(readAt(t, before)).Seconds()
		}
		all, previous[node.name] = append(all, reading{r, instant(t, r["time"]), values}), r
	}
	return all
}

// windowKey names a reduced row.
func windowKey(end time.Time, key string) string { return fmt.Sprint(end.Unix(), " ", key) }

func endOfWindow(tick time.Time) time.Time {
	return tick.Add(window - time.Microsecond).Truncate(window)
}

// touchedByGaps returns the rows that nothing is promised of: those that a gap's
// node goes into, up to its first tick after the gap, whose rate reaches back.
func (s *site) touchedByGaps(what string, readings []reading) map[string]bool {
	touched := map[string]bool{}
	for _, gap := range s.query("gaps") {
		from, to := boundsOf(s.t, gap)
		next := readings[slices.IndexFunc(readings, func(r reading) bool { return r.row["node"] == gap["node"] && r.tick.After(to) })]
		for end := endOfWindow(from); !end.After(endOfWindow(next.tick)); end = end.Add(window) {
			for _, key := range keysOf(what, next.row) {
				touched[windowKey(end, key)] = true
			}
		}
	}
	return touched
}

// checkReduction compares what reduceBy's rule stored with the same calculation over the raw rows.
func (s *site) checkReduction(what string) {
	t := s.t
	t.Helper()
	readings, windows := s.readings(), map[string][]reading{}
	excused := s.touchedByGaps(what, readings)
	for _, r := range readings {
		for _, key := range keysOf(what, r.row) {
			key = windowKey(endOfWindow(r.tick), key)
			if !excused[key] {
				windows[key] = append(windows[key], r)
			}
		}
	}
	if len(windows) == 0 {
		t.Fatalf("there are no raw rows to reduce by %s", what)
	}
	for _, stored := range s.query("by_" + what) {
		key := windowKey(instant(t, stored["time"]), stored["node"]+" ")
		if what == "job" {
			key += stored["job_id"]
		}
		if excused[key] {
			continue
		}
		for column, want := range reduceNaively(windows[key], what == "node") {
			tolerance := 1e-6
			if strings.HasSuffix(column, "_p90") {
				tolerance = 0.01
			}
			if name := fmt.Sprintf("by_%s %s: %s", what, key, column); math.IsNaN(want) {
				equal(t, name, stored[column], "")
			} else {
				near(t, name, number(t, stored[column]), want, 1e-9+tolerance*math.Abs(want))
			}
		}
		if number(t, stored["nodes_expected"]) < number(t, stored["nodes_seen"]) {
			t.Errorf("more nodes were seen than expected: %v", stored)
		}
		delete(windows, key)
	}
	equal(t, "windows missing from by_"+what, slices.Sorted(maps.Keys(windows)), nil)
}

// reduceNaively returns a reduced row's columns, with NaN for null.
func reduceNaively(readings []reading, byNode bool) map[string]float64 {
	nodes := map[string]bool{}
	for _, r := range readings {
		nodes[r.row["node"]] = true
	}
	want := map[string]float64{"samples": float64(len(readings)), "nodes_seen": float64(len(nodes))}
	for _, name := range []string{"level_watts", "uptime_seconds", "switched_tasks", "spent_joules"} {
		var all []float64
		var latest time.Time
		var last float64
		ofNode := map[string][]float64{}
		for _, r := range readings {
			value, known := r.values[name]
			if !known {
				continue
			}
			all, ofNode[r.row["node"]] = append(all, value), append(ofNode[r.row["node"]], value)
			if r.tick.After(latest) || r.tick.Equal(latest) && value > last {
				latest, last = r.tick, value
			}
		}
		if len(all) == 0 {
			want[name+"_mean"] = math.NaN()
			continue
		}
		var sum, squares float64
		for _, values := range ofNode {
			sum += meanOf(values)
			if byNode {
				sum *= float64(len(values))
			}
		}
		for _, value := range all {
			squares += math.Pow(value-meanOf(all), 2)
		}
		slices.Sort(all)
		for op, value := range map[string]float64{
			"min": all[0], "max": all[len(all)-1], "mean": meanOf(all), "sum": sum, "last": last,
			"stddev": math.Sqrt(squares / float64(len(all)-1)), "p90": all[(9*len(all)+9)/10-1],
		} {
			want[name+"_"+op] = value
		}
	}
	return want
}

func meanOf(values []float64) (mean float64) {
	for _, value := range values {
		mean += value
	}
	return mean / float64(len(values))
}
