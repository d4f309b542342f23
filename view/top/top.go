package top

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"strobe/internal/parallel"
	"strobe/internal/wake"
	"strobe/metric"
	"strobe/query"
)

const (
	// enterScreen takes the alternate screen, hides the cursor and stops long lines from wrapping.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[m\x1b[?7h\x1b[?25h\x1b[?1049l"
)

// Options configures the view.
type Options struct {
	Source   query.Service
	Interval time.Duration
	// Sort is a column's heading, in any case and without its %.
	Sort string
	// Jobs begins with the table of jobs, and not that of nodes.
	Jobs bool
}

func (o Options) read(ctx context.Context) (s *snapshot, err error) {
	defer parallel.Recover(&err) // a panic in refresh would leave the terminal raw
	source, err := o.Source.Latest(ctx)
	if err != nil {
		return nil, err
	}
	return read(ctx, source, metric.TimeOf(time.Now()))
}

// Run shows the view until it is told to end. Unless in and out are a terminal, it prints one frame.
func Run(ctx context.Context, o Options, in, out *os.File) (err error) {
	s := newScreen(o)
	s.snapshot, err = o.read(ctx)
	if err != nil {
		return err
	}
	if !term.IsTerminal(int(in.Fd())) || !term.IsTerminal(int(out.Fd())) || os.Getenv("TERM") == "dumb" {
		_, err = io.WriteString(out, s.print())
		return errors.Join(err, s.snapshot.damage.Err())
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGWINCH, syscall.SIGTSTP, syscall.SIGCONT)
	defer signal.Stop(signals)
	t := &terminal{in: in, out: out}
	defer func() { err = errors.Join(err, t.leave()) }()
	keys, updates := make(chan key), make(chan update)
	err = t.enter()
	go readKeys(in, keys, ctx.Done())
	go o.refresh(ctx, updates)
	for err == nil {
		if err = t.show(s); err != nil {
			break
		}
		select {
		case <-ctx.Done():
			return nil
		case u := <-updates:
			s.failure = u.err
			if u.err == nil {
				s.snapshot = u.snapshot
			}
		case sig := <-signals:
			if sig == syscall.SIGTSTP {
				err = t.suspend()
			} else {
				err = t.enter()
			}
		case k, open := <-keys:
			switch {
			case !open || k == "q" || k == keyInterrupt || k == keyEOF || k == keyQuit:
				return nil
			case k == keySuspend:
				err = t.suspend()
			default:
				s.press(k)
			}
		}
	}
	return err
}

type update struct {
	snapshot *snapshot
	err      error
}

func (o Options) refresh(ctx context.Context, updates chan<- update) {
	for pause := o.Interval; wake.Sleep(ctx, pause); {
		began := time.Now()
		s, err := o.read(ctx)
		// The pause grows with the cost of a read, so that a view left open does not burden a busy server.
		pause = max(o.Interval, min(4*time.Since(began), time.Minute))
		select {
		case updates <- update{s, err}:
		case <-ctx.Done():
			return
		}
	}
}

type terminal struct {
	in, out *os.File
	// before is the state to restore. It is nil unless the terminal is in raw mode.
	before *term.State
}

func (t *terminal) enter() (err error) {
	if t.before != nil {
		return nil
	}
	t.before, err = term.MakeRaw(int(t.in.Fd()))
	if err != nil {
		return err
	}
	_, err = io.WriteString(t.out, enterScreen)
	return err
}

func (t *terminal) leave() error {
	before := t.before
	t.before = nil
	if before == nil {
		return nil
	}
	_, err := io.WriteString(t.out, leaveScreen)
	return errors.Join(err, term.Restore(int(t.in.Fd()), before))
}

// suspend gives the terminal back until SIGCONT.
func (t *terminal) suspend() error {
	return errors.Join(t.leave(), syscall.Kill(os.Getpid(), syscall.SIGSTOP))
}

func (t *terminal) show(s *screen) (err error) {
	if t.before == nil {
		return nil
	}
	s.columns, s.rows, err = term.GetSize(int(t.out.Fd()))
	if err != nil || s.columns == 0 || s.rows == 0 {
		s.columns, s.rows = 80, 24 // a serial line has no size
	}
	const home, clearLine = "\x1b[H", "\x1b[K"
	_, err = io.WriteString(t.out, home+clearLine+strings.Join(s.draw(), "\r\n"+clearLine))
	return err
}
