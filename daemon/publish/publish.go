// Package publish sends a script's values and phases to the local strobed, for `strobe publish`.
package publish

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"strobe/client/shm"
	"strobe/metric/appset"
)

// Update sets a gauge, adds to a counter or changes the phase.
type Update struct {
	kind     shm.Kind
	instance string
	value    float64
}

// Parse reads values such as "residual=1.5" and "files+=1", and tags such as
// "solver=cg". With a phase, or with endPhase, the last update changes the phase.
func Parse(values, tagPairs []string, phase string, endPhase bool) (updates []Update, err error) {
	tags := map[string]string{}
	for _, pair := range tagPairs {
		if err := appset.AddTag(tags, pair); err != nil {
			return nil, err
		}
	}
	for _, text := range values {
		u, err := parseUpdate(text, tags)
		if err != nil {
			return nil, err
		}
		updates = append(updates, u)
	}
	if phase != "" || endPhase {
		u, err := changePhase(phase, tags)
		if err != nil {
			return nil, err
		}
		updates = append(updates, u)
	}
	const mostValues = shm.MaxSegmentBytes/shm.SlotBytes - 1
	if len(updates) == 0 || len(updates) > mostValues {
		return nil, fmt.Errorf("expected 1 to %d of NAME=VALUE, NAME+=VALUE, --phase and --end-phase", mostValues)
	}
	if at := slices.IndexFunc(updates, func(u Update) bool { return len(u.instance) > shm.InstanceBytes }); at >= 0 {
		return nil, fmt.Errorf("%.40q… is too long: a name and its tags may have %d bytes", updates[at].instance, shm.InstanceBytes)
	}
	return updates, nil
}

func parseUpdate(text string, tags map[string]string) (Update, error) {
	name, number, found := strings.Cut(text, "=")
	if !found {
		return Update{}, fmt.Errorf("expected NAME=VALUE or NAME+=VALUE, not %q", text)
	}
	name, counts := strings.CutSuffix(name, "+")
	if err := appset.CheckName(name); err != nil {
		return Update{}, err
	}
	if name == appset.Phase {
		return Update{}, errors.New("the name phase is kept for phases; use --phase NAME")
	}
	// Values come from other programs' output: wc pads them, and Fortran writes 1.5D-06.
	value, err := strconv.ParseFloat(strings.NewReplacer("D", "e", "d", "e").Replace(strings.TrimSpace(number)), 64)
	switch {
	case err != nil || math.IsNaN(value) || math.IsInf(value, 0) || strings.ContainsAny(number, "xX_"):
		return Update{}, fmt.Errorf("the value of %s must be a finite decimal number, not %q", name, number)
	case counts && value < 0:
		return Update{}, fmt.Errorf("the counter %s cannot go down; for a gauge, write %s=VALUE", name, name)
	case counts:
		return Update{shm.Counter, appset.Instance(name, tags), value}, nil
	}
	return Update{shm.Gauge, appset.Instance(name, tags), value}, nil
}

func changePhase(phase string, tags map[string]string) (Update, error) {
	if _, taken := tags[appset.PhaseTag]; taken {
		return Update{}, errors.New("a phase cannot have another tag called name")
	}
	tags = maps.Clone(tags)
	if phase != "" {
		if err := appset.AddTag(tags, appset.PhaseTag+"="+phase); err != nil {
			return Update{}, fmt.Errorf("--phase: %w", err)
		}
	}
	return Update{kind: shm.Mark, instance: appset.Instance(appset.Phase, tags)}, nil
}

// Send returns once the strobed at a socket has taken the updates, or with its reason for refusing some.
func Send(socket string, updates []Update) error {
	segment, err := shm.NewSegment(len(updates))
	if err != nil {
		return err
	}
	defer segment.File.Close()
	for i, u := range updates {
		slot := &segment.Slots[i]
		slot.Describe(u.kind, u.instance)
		if u.kind == shm.Gauge {
			slot.Set(u.value)
		} else {
			slot.Add(u.value)
		}
	}
	conn, err := shm.Dial(socket)
	if err != nil {
		return fmt.Errorf("cannot reach strobed; is it running, and is --socket its [node] socket? %w", err)
	}
	defer conn.Close()
	// The daemon may refuse and hang up before it reads the offer. Its reason then says more than the failed write.
	offerErr := errors.Join(conn.SetDeadline(time.Now().Add(10*time.Second)), shm.Offer(conn, segment.File))
	var refusals []error
	answers := bufio.NewScanner(conn)
	for answers.Scan() {
		if answers.Text() == shm.Done {
			return errors.Join(refusals...)
		}
		refusals = append(refusals, errors.New(strings.TrimPrefix(answers.Text(), shm.Complaint)))
	}
	if len(refusals) > 0 {
		return errors.Join(refusals...)
	}
	return fmt.Errorf("no answer from strobed: %w", cmp.Or(offerErr, answers.Err(), io.ErrUnexpectedEOF))
}
