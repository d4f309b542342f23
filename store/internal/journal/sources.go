package journal

import (
	"cmp"
	"slices"
	"strings"

	"strobe/internal/seq"
	"strobe/metric"
	"strobe/store/internal/merge"
)

// Sources returns the selected rows of some streams as sorted sources to be merged. Each fetches a batch of
// streams from the file, and decodes one at a time. Any number may run at once.
func Sources(streams []Stream, selection *merge.Selection) []merge.Source {
	var sources []merge.Source
	for _, layer := range layersOf(streams, selection) {
		sources = append(sources, seq.Of(func(emit func(*metric.Series) error) error {
			x := newTransposer(selection)
			var g gatherer
			for left := layer; len(left) > 0; {
				fetched, err := g.gather(left)
				if err != nil {
					return err
				}
				for i, stream := range fetched {
					if err := x.emitSeries(stream, g.tables[i], emit); err != nil {
						return err
					}
				}
				left = left[len(fetched):]
			}
			return nil
		}))
	}
	return sources
}

// layersOf groups the selected streams so that each group is of one segment, and has a node at most once, in order.
// A node has several streams in a segment only if its schema or interval changed. Its n-th goes to the segment's n-th group.
func layersOf(streams []Stream, selection *merge.Selection) (layers [][]*Stream) {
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
		first, layer := len(layers), 0
		for i, stream := range sorted {
			layer++
			if i == 0 || stream.entry.node != sorted[i-1].entry.node {
				layer = first
			}
			if layer == len(layers) {
				layers = append(layers, nil)
			}
			layers[layer] = append(layers[layer], stream)
		}
	}
	return layers
}
