package score

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"strobe/metric"
	"strobe/score/internal/measure"
	"strobe/store"
)

const jobStatsSet = "lustre_jobs"

// LustreTotals is what the servers of a file system counted for a job. What none counted is nil.
type LustreTotals struct {
	FileSystem  string   `json:"file_system"`
	ReadBytes   *float64 `json:"read_bytes"`
	WriteBytes  *float64 `json:"write_bytes"`
	ReadOps     *float64 `json:"read_ops"`
	WriteOps    *float64 `json:"write_ops"`
	MetadataOps *float64 `json:"metadata_ops"`
}

// The figures of LustreTotals. Reads come before writes, as directions do.
const (
	servedBytes    = 0
	servedOps      = 2
	servedMetadata = 4
)

// served is a file system's figures under way.
type served struct {
	uses  [servedMetadata + 1]*use
	trace *measure.Trace
	// readings is the most that any target gave in the job.
	readings int
}

// splitJobStats takes an instance of job_stats apart: "scratch-OST000a/4211".
func splitJobStats(instance string) (fileSystem, job string) {
	target, job, _ := strings.Cut(instance, "/")
	return target[:max(0, strings.LastIndexByte(target, '-'))], job
}

// jobStatsInstances returns those that the job may have, so that other jobs' rows
// need not be read. It returns none if the targets are unknown.
func (s *scorer) jobStatsInstances(ctx context.Context) ([]string, error) {
	var instances []string
	for _, set := range []string{"lustre_ost", "lustre_mdt"} {
		for _, at := range []metric.Time{s.job.Start, s.job.End} {
			servers, err := measure.Instances(ctx, s.src, set, nil, at, at)
			if err != nil || len(servers) == 0 {
				return nil, err
			}
			for _, target := range slices.Concat(slices.Collect(maps.Values(servers))...) {
				for _, name := range s.names() {
					instances = append(instances, target+"/"+name)
				}
			}
		}
	}
	slices.Sort(instances)
	return slices.Compact(instances), nil
}

// addLustreServers totals the job's job_stats, and lets them stand in for the
// clients of a file system where those do not speak for the job.
func (s *scorer) addLustreServers(ctx context.Context) error {
	found, err := s.readJobStats(ctx)
	for _, name := range slices.Sorted(maps.Keys(found)) {
		counted := found[name]
		var totals [len(counted.uses)]*float64
		var uses [len(counted.uses)][]*use
		for i, u := range counted.uses {
			if u != nil {
				totals[i], uses[i] = tidy(u.total), []*use{u}
			}
		}
		s.report.Lustre = append(s.report.Lustre, LustreTotals{name, totals[0], totals[1], totals[2], totals[3], totals[4]})
		isThis := func(f *fileSystem) bool { return f.name == name }
		i := slices.IndexFunc(s.fileSystems, isThis)
		if i >= 0 && (s.mostNodes(len(s.fileSystems[i].bytes[reading])) || s.mostNodes(len(s.fileSystems[i].bytes[writing]))) ||
			float64(counted.readings) < s.at[minSamples] {
			continue
		}
		s.fileSystems = append(s.fileSystems, &fileSystem{
			name: name, origin: lustreServers, trace: counted.trace,
			bytes: [2][]*use(uses[servedBytes:]), ops: [2][]*use(uses[servedOps:]), metadata: uses[servedMetadata],
		})
	}
	return err
}

func (s *scorer) readJobStats(ctx context.Context) (map[string]*served, error) {
	if s.src.Schema(jobStatsSet) == nil || len(s.nodes) == 0 {
		return nil, nil
	}
	instances, err := s.jobStatsInstances(ctx)
	if err != nil {
		return nil, err
	}
	query := store.Query{
		Set: jobStatsSet, Metrics: append([]string{"read_bytes", "write_bytes", "read_ops", "write_ops"}, metadataColumns()...),
		Instances: instances, From: s.job.Start, To: s.job.End, Margin: 3,
	}
	found, names := map[string]*served{}, s.names()
	growth, readings := map[seriesKey][]measure.Growth{}, map[seriesKey]int{}
	for chunk, err := range s.src.Scan(ctx, query) {
		if err != nil {
			return nil, fmt.Errorf("reading set %s: %w", query.Set, err)
		}
		name, job := splitJobStats(chunk.Instance)
		if !slices.Contains(names, job) {
			continue
		}
		key := seriesKey{chunk.Node, chunk.Instance}
		if growth[key] == nil {
			growth[key] = make([]measure.Growth, len(query.Metrics))
		}
		if found[name] == nil {
			found[name] = &served{trace: measure.NewTrace(s.job)}
		}
		for row := range chunk.Len() {
			if s.addJobStats(found[name], growth[key], chunk, row) {
				readings[key]++
			}
		}
		found[name].readings = max(found[name].readings, readings[key])
	}
	maps.DeleteFunc(found, func(_ string, counted *served) bool { return counted.readings == 0 })
	return found, nil
}

// addJobStats reports whether the row tells of the time that is scored.
func (s *scorer) addJobStats(counted *served, growth []measure.Growth, chunk *metric.Series, row int) (used bool) {
	for column := range growth {
		increase, ok := growth[column].Observe(chunk, row, column, measure.Period{From: s.run.Start, To: s.run.End})
		inside := s.period().Overlap(increase.From, increase.To)
		if !ok || inside == 0 || s.part.Phase != "" && s.weight(s.nodes[0], increase.From, increase.To) == 0 {
			continue
		}
		figure := min(column, servedMetadata)
		if counted.uses[figure] == nil {
			counted.uses[figure] = &use{period: s.period(), seconds: s.report.DurationSeconds}
		}
		u := counted.uses[figure]
		u.total, used = u.total+increase.Delta*float64(inside)/float64(increase.To-increase.From), true
		if increase.Delta > 0 {
			u.active = widen(u.active, measure.Period{From: max(increase.From, s.job.Start), To: min(increase.To, s.job.End)})
		}
		if figure < servedOps {
			counted.trace.Add(increase.Rate(), increase.From, increase.To)
		}
	}
	return used
}
