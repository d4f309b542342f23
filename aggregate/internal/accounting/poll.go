package accounting

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"strobe/internal/disk"
	"strobe/internal/wake"
	"strobe/metric"
)

const (
	stateName = "state/accounting.json"
	// lag is how late a job may reach Slurm's database and still be found.
	lag = 10 * time.Minute
	// longestPeriod is the most that one question covers, when catching up.
	longestPeriod  = 6 * time.Hour
	longestBackOff = 15 * time.Minute
)

// Store is where records go.
type Store interface {
	AppendAccounting(ctx context.Context, records ...metric.Accounting) error
}

// Poll asks Slurm about jobs until ctx ends, and appends the records that have
// changed to a store. It saves its progress in dir.
func Poll(ctx context.Context, config Config, dir disk.Dir, store Store, log *slog.Logger) {
	switch installed, configured := findSlurm(); {
	case config.Enabled != nil && !*config.Enabled, config.Enabled == nil && !installed:
		return
	case config.Enabled == nil && !configured:
		log.Info("not asking Slurm about jobs, as no slurm.conf was found; set SLURM_CONF, or enabled = true in [accounting]")
		return
	}
	p := newPoller(config, dir, store, log)
	p.run = func(ctx context.Context, program string, args ...string) ([]byte, error) {
		return output(ctx, config.timeout(), program, args...)
	}
	for {
		began := time.Now()
		pause := p.poll(ctx, metric.TimeOf(began))
		// A scheduler that is slow to answer is asked less often.
		if !wake.Sleep(ctx, max(pause, min(4*time.Since(began), longestBackOff))) {
			return
		}
	}
}

type poller struct {
	config Config
	dir    disk.Dir
	store  Store
	log    *slog.Logger
	run    func(ctx context.Context, program string, args ...string) ([]byte, error)

	state   state
	saved   metric.Time
	columns []string
	// period is how much the next question to sacct covers.
	period time.Duration
	// sacctBackoff and backoff are the pauses after failures, of sacct and of both commands.
	sacctBackoff, backoff time.Duration
	sacctAfter            metric.Time
	source                string
	warned                time.Time
}

// state is what survives a restart. Losing it costs only repeated records.
type state struct {
	// Through is the end of the last period that sacct was asked about. Asked is when sacct or squeue last answered.
	Through metric.Time `json:"through"`
	Asked   metric.Time `json:"asked"`
	// Appended has the records of the last answer, as they were appended.
	Appended map[string]appended `json:"told"`
}

func newPoller(config Config, dir disk.Dir, store Store, log *slog.Logger) *poller {
	p := &poller{config: config, dir: dir, store: store, log: log, period: longestPeriod}
	if err := disk.ReadState(dir, stateName, &p.state); err != nil {
		log.Warn("asking Slurm afresh", "error", err)
		p.state = state{}
	}
	return p
}

// poll asks once, and returns how long to wait.
func (p *poller) poll(ctx context.Context, now metric.Time) time.Duration {
	if p.state.Through == 0 || p.state.Through > now {
		p.state.Through = now
	}
	var sacctErr error
	if now >= p.sacctAfter {
		sacctErr = p.pollSacct(ctx, now)
		if sacctErr == nil {
			p.announce("sacct", nil)
			p.sacctBackoff, p.backoff = 0, 0
			if p.state.Through < now {
				return time.Second
			}
			return p.config.interval()
		}
		p.sacctBackoff = p.nextBackoff(p.sacctBackoff)
		p.sacctAfter = now.Add(p.sacctBackoff)
	}
	records, err := p.askSqueue(ctx, now)
	if err == nil {
		err = p.record(ctx, p.state.compareQueue(records), now)
	}
	if err == nil {
		p.announce("squeue", sacctErr)
		p.backoff = 0
		return p.config.interval()
	}
	if p.source != "none" && ctx.Err() == nil {
		p.log.Warn("cannot ask Slurm about jobs, and will try again; nodes still report theirs", "error", errors.Join(sacctErr, err))
	}
	p.source, p.backoff = "none", p.nextBackoff(p.backoff)
	return p.backoff
}

func (p *poller) nextBackoff(last time.Duration) time.Duration {
	return max(p.config.interval(), min(2*last, longestBackOff))
}

func (p *poller) announce(source string, cause error) {
	if source == p.source {
		return
	}
	attrs := []any{"command", source, "interval", p.config.interval()}
	p.source = source
	if cause != nil {
		attrs = append(attrs, "because", cause)
	}
	p.log.Info("asking Slurm about jobs", attrs...)
}

func (p *poller) pollSacct(ctx context.Context, now metric.Time) error {
	through := min(now, p.state.Through.Add(p.period))
	records, err := p.askSacct(ctx, max(0, p.state.Through.Add(-lag)), through, now)
	if errors.Is(err, errTooLong) || errors.Is(err, errTooSlow) {
		p.period = max(p.period/2, lag)
	}
	if err != nil {
		return err
	}
	before := p.state.Through
	// After an outage, slurmdbd has not yet been sent the jobs that it missed. So the same period is asked about again.
	if p.sacctBackoff == 0 {
		p.state.Through = through
	}
	if err = p.record(ctx, p.state.compare(records), now); err != nil {
		p.state.Through = before
	}
	return err
}

// record appends the changed records of an answer, and saves the state.
func (p *poller) record(ctx context.Context, found difference, now metric.Time) error {
	for i := range found.changed {
		found.changed[i].Cluster = p.config.Cluster
	}
	if err := p.store.AppendAccounting(ctx, found.changed...); err != nil {
		return err
	}
	p.state.Appended, p.state.Asked = found.answer, now
	if len(found.changed) == 0 && now.Sub(p.saved) < lag {
		return nil
	}
	p.saved = now
	if err := disk.ReplaceJSON(p.dir, stateName, p.state); err != nil {
		p.log.Warn("cannot save what Slurm has been asked, so a restart will ask again", "error", err)
	}
	return nil
}
