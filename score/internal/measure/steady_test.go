package measure

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"strobe/metric"
	"strobe/quantity"
)

func TestAddAllIsAddForEachPoint(t *testing.T) {
	const second = 1e6
	random := rand.New(rand.NewPCG(1, 2))
	seldom := func() bool { return random.IntN(15) == 0 }
	for range 200 {
		span := metric.Span{Node: "n1", From: metric.Time(random.IntN(20 * second)), To: metric.Time(40*second + random.IntN(20*second))}
		job := &Job{Run: &metric.Job{Start: span.From, End: span.To, Spans: []metric.Span{span}}}
		job.SetPart(job.Run)
		probe := &Probe{Source: quantity.Source{Rate: random.IntN(2) == 0, Scope: quantity.Scope(random.IntN(2))}}
		var points []quantity.Point
		for tick := metric.Time(second); tick < 70*second; tick += second {
			p := quantity.Point{Tick: tick, At: tick + metric.Time(random.IntN(2000)-500), Interval: second, Known: !seldom(), Capacity: random.Float64()}
			if !seldom() {
				p.Value = 4 * random.Float64()
			}
			if !seldom() {
				points = append(points, p)
			}
		}
		newTrack := func() *Track {
			track := job.newTrack(trackKey{node: "n1"}, probe)
			track.traceInto(job.NewTimeline(TraceSlices))
			track.Tallies[0].Cores = 2
			return track
		}
		quick, plain := newTrack(), newTrack()
		quick.AddAll(points)
		for i := range points {
			plain.Add(&points[i])
		}
		if !reflect.DeepEqual(quick, plain) {
			t.Fatalf("it gives\n%+v, and not\n%+v", quick, plain)
		}
	}
}
