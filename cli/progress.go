package cli

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"strobe/importer"
	"strobe/internal/logging"
	"strobe/internal/units"
)

// progress shows on standard error how far an import has come: in one line that
// is redrawn on a terminal, and otherwise in a new line now and then.
type progress struct {
	out  io.Writer
	live bool

	mu      sync.Mutex
	latest  importer.Progress
	drawn   bool
	started time.Time
}

// withProgress runs an import, whose log does not run into the line of progress.
func withProgress(names []string, run func(importer.Files, *slog.Logger) (importer.Result, error)) (importer.Result, error) {
	p := &progress{out: os.Stderr, live: term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb", started: time.Now()}
	period := 15 * time.Second
	if p.live {
		period = 250 * time.Millisecond
	}
	ticker, done := time.NewTicker(period), make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for {
			select {
			case <-ticker.C:
				p.draw()
			case <-done:
				_, _ = p.Write(nil) // rubs out the line
				return
			}
		}
	})
	defer drawing.Wait()
	defer close(done)
	return run(importer.Files{Names: names, Stdin: os.Stdin, Progress: p.update}, logging.New(p, slog.LevelWarn))
}

func (p *progress) update(latest importer.Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.latest = latest
}

func (p *progress) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drawn {
		p.drawn = false
		fmt.Fprint(p.out, "\r\x1b[K")
	}
	return p.out.Write(text)
}

func (p *progress) draw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	text := p.latest.Stage
	switch {
	case text == "":
		text = "waiting for input"
	case p.latest.Total > 0:
		text += ", " + units.FormatShare(min(1, float64(p.latest.Done)/float64(p.latest.Total)))
	case p.latest.Done > 0:
		text += ", " + units.FormatTraffic(float64(p.latest.Done))
	}
	form := "strobe: %s (%s)\n"
	p.drawn = p.live
	if p.live {
		form = "\rstrobe: %s (%s)\x1b[K"
	}
	fmt.Fprintf(p.out, form, text, units.FormatDuration(time.Since(p.started).Round(time.Second)))
}
