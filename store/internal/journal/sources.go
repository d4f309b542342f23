package journal

import (
	"cmp"
	"slices"
	"strings"

	"strobe/internal/seq"
	"strobe/metric"
	"strobe/store/internal/merge"
)

// Sources returns the selected rows of some streams as sorted sources to be merged, one for each segment. Each fetches
// the tables of many nodes at a time, so a failure to read the file comes between two nodes. Any number may run at once.
func Sources(streams []Stream, selection *merge.Selection) (sources []merge.Source) {
	var segments []*Segment
	bySegment := map[*Segment][]*Stream{}
	for i := range streams {
		stream := &streams[i]
		if !selection.HasNode(stream.Node) || !stream.entry.reaches(selection, stream.Interval) {
			continue
		}
		if bySegment[stream.segment] == nil {
			segments = append(segments, stream.segment)
		}
		bySegment[stream.segment] = append(bySegment[stream.segment], stream)
	}
	for _, segment := range segments {
		sorted := bySegment[segment]
		slices.SortFunc(sorted, func(a, b *Stream) int { return cmp.Or(strings.Compare(a.Node, b.Node), cmp.Compare(a.id, b.id)) })
		sources = append(sources, seq.Of(func(emit func(*metric.Series) error) error { return emitStreams(sorted, selection, emit) }))
	}
	return sources
}

// emitStreams takes those of one segment, sorted by node.
func emitStreams(streams []*Stream, selection *merge.Selection, emit func(*metric.Series) error) error {
	g, release := borrowGatherer(streams)
	defer release()
	x := newTransposer(selection)
	for len(streams) > 0 {
		tables, err := g.gather(streams)
		if err != nil {
			return err
		}
		for len(tables) > 0 {
			count := ofFirstNode(streams)
			if count == 1 {
				err = x.emitSeries(streams[0], tables[0], emit)
			} else {
				err = seq.Each(mergeStreams(streams[:count], tables, selection), emit)
			}
			if err != nil {
				return err
			}
			streams, tables = streams[count:], tables[count:]
		}
	}
	return nil
}

// ofFirstNode returns how many streams at the start are of one node.
func ofFirstNode(streams []*Stream) (count int) {
	for count < len(streams) && streams[count].entry.node == streams[0].entry.node {
		count++
	}
	return count
}

// mergeStreams is for a node that has several, as when its schema or its interval has changed.
func mergeStreams(streams []*Stream, tables [][]byte, selection *merge.Selection) merge.Source {
	var sources []merge.Source
	for i, stream := range streams {
		sources = append(sources, seq.Of(func(emit func(*metric.Series) error) error {
			return newTransposer(selection).emitSeries(stream, tables[i], emit)
		}))
	}
	return merge.Merge(sources)
}
