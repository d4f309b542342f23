// Package gpfs samples a client of GPFS (IBM Storage Scale), through mmpmon.
package gpfs

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"strobe/internal/tomlconf"
	"strobe/metric"
	"strobe/samplers/internal/mountinfo"
	"strobe/samplers/internal/source"
)

// counters are the columns, each with its keyword in the answer to fs_io_s.
var counters = []struct {
	keyword string
	metric  metric.Metric
}{
	{"_br_", source.Counter("read", "bytes", "Bytes that applications read, hits in GPFS's cache included")},
	{"_bw_", source.Counter("write", "bytes", "Bytes that applications wrote")},
	{"_rdc_", source.Counter("read", "ops", "Read calls")},
	{"_wc_", source.Counter("write", "ops", "Write calls")},
	{"_oc_", source.Counter("open", "ops", "Opens, creations of files included")},
	{"_cc_", source.Counter("close", "ops", "Closes")},
	{"_dir_", source.Counter("readdir", "ops", "Reads of directories")},
	{"_iu_", source.Counter("inode_update", "ops", "Inodes written to disk")},
}

type options struct {
	// Command is a program to run in place of asking GPFS's socket, with any arguments to put before `-p -s`.
	Command []string `toml:"command"`
	// User is who runs the command if `strobed` is the superuser: a local name, or `"UID:GID"`. The default is `"nobody"`.
	User string `toml:"user"`
}

func (o *options) Validate() error {
	if o.Command != nil && (len(o.Command) == 0 || o.Command[0] == "" || strings.Contains(o.Command[0], "/") && !filepath.IsAbs(o.Command[0])) {
		return tomlconf.Invalid("command", "must start with a program's name or absolute path")
	}
	return nil
}

// Definitions returns the samplers of this package.
func Definitions() []source.Definition {
	// No file system can be mounted before GPFS has loaded these.
	lacksModules := source.WithoutModule("mmfs26", "mmfslinux")
	def := source.Definition{
		Name:        "gpfs",
		Help:        "What applications ask of each GPFS (IBM Storage Scale) file system, from mmpmon's `fs_io_s`.",
		Instance:    "the file system's device name on this cluster: `scratch`",
		MinInterval: time.Second,
		Options:     func() any { return &options{} },
		New:         open,
		Lacking:     func(env source.Env) bool { return env.Options.(*options).Command == nil && lacksModules(env) },
	}
	for _, c := range counters {
		def.Metrics = append(def.Metrics, c.metric)
	}
	return []source.Definition{def}
}

// An mmpmon that has failed is started again after a delay, which doubles between these.
const (
	firstDelay   = time.Second
	longestDelay = time.Minute
)

// sampler keeps one mmpmon running, and asks it at each reading.
type sampler struct {
	env     source.Env
	now     func() time.Time
	timeout time.Duration
	parser  parser
	session *session

	// failure is why there is no session, until retryAt.
	failure error
	retryAt time.Time
	delay   time.Duration
}

func open(env source.Env) (source.Sampler, error) {
	session, err := connect(env)
	if err != nil {
		return nil, err
	}
	return &sampler{env: env, now: time.Now, timeout: 10 * time.Second, parser: parser{filter: env.Filter}, session: session}, nil
}

// Sample waits for mmpmon. That holds up no other set, as the daemon reads this one apart.
func (s *sampler) Sample(t *metric.Table) error {
	t.Reset(s.env.Schema)
	if s.session == nil {
		if s.now().Before(s.retryAt) {
			return s.failure
		}
		var err error
		s.session, err = connect(s.env)
		if err != nil {
			return s.fail(err)
		}
	}
	s.parser.begin(t)
	if err := s.session.ask(&s.parser, s.timeout); err != nil {
		t.Reset(s.env.Schema)
		return s.fail(s.session.explain(err))
	}
	s.delay = 0
	return s.parser.err
}

func (s *sampler) fail(cause error) error {
	s.Close()
	s.failure = cause
	// Where GPFS is installed and not started, mmpmon fails, and nothing is wrong.
	if !errors.Is(cause, source.ErrAbsent) && s.lacksMounts() {
		s.failure = source.Absent("no GPFS file system is mounted (%v)", cause)
	}
	s.delay = min(max(2*s.delay, firstDelay), longestDelay)
	s.retryAt = s.now().Add(s.delay)
	return s.failure
}

func (s *sampler) lacksMounts() bool {
	table := source.NewFile(s.env.Path("proc/self/mountinfo"))
	defer table.Close()
	mounts, err := mountinfo.Read(table)
	return err == nil && !slices.ContainsFunc(mounts, func(m mountinfo.Mount) bool { return m.Type == "gpfs" })
}

func (s *sampler) Close() {
	if s.session != nil {
		s.session.close()
		s.session = nil
	}
}

var (
	errNoMounts  = source.Absent("mmpmon says that no GPFS file system is mounted")
	errMalformed = fmt.Errorf("mmpmon's answer has %w", source.ErrMalformed)
)
