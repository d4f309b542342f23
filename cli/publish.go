package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"strobe/client/shm"
	"strobe/metric/appset"
)

type appCommands struct {
	Publish publishCommand `cmd:"" help:"Publish a script's own values, and mark its phases."`
}

type publishCommand struct {
	Socket   string   `placeholder:"PATH" help:"strobed's socket (default $$STROBE_SOCKET, or ${socket})."`
	Tag      []string `placeholder:"K=V" sep:"none" help:"A tag for everything given; may be repeated."`
	Phase    string   `placeholder:"NAME" xor:"phase" help:"End the current phase and enter this one."`
	EndPhase bool     `xor:"phase" help:"End the current phase."`
	Values   []string `arg:"" optional:"" name:"name=value" help:"NAME=VALUE sets a gauge, and NAME+=VALUE adds to a counter."`

	updates []update
}

type update struct {
	kind     shm.Kind
	instance string
	value    float64
}

func (*publishCommand) Help() string {
	return examples("The values go to the set app, under the job and the user that run the command. "+
		"A phase lasts until the next one with the same tags, or the job's end.",
		"strobe publish --tag solver=cg residual=1.5e-6",
		"strobe publish files_done+=1",
		"strobe publish --phase stage_in")
}

func (c *publishCommand) Validate() error {
	tags := map[string]string{}
	for _, pair := range c.Tag {
		if err := appset.AddTag(tags, pair); err != nil {
			return err
		}
	}
	c.updates = nil
	for _, text := range c.Values {
		u, err := parseUpdate(text, tags)
		if err != nil {
			return err
		}
		c.updates = append(c.updates, u)
	}
	if c.Phase != "" || c.EndPhase {
		mark, err := phaseMark(c.Phase, tags)
		if err != nil {
			return err
		}
		c.updates = append(c.updates, mark)
	}
	const mostValues = shm.MaxSegmentBytes/shm.SlotBytes - 1
	if len(c.updates) == 0 || len(c.updates) > mostValues {
		return fmt.Errorf("expected 1 to %d of NAME=VALUE, NAME+=VALUE, --phase and --end-phase", mostValues)
	}
	if at := slices.IndexFunc(c.updates, func(u update) bool { return len(u.instance) > shm.InstanceBytes }); at >= 0 {
		return fmt.Errorf("%.40q… is too long: a name and its tags may have %d bytes", c.updates[at].instance, shm.InstanceBytes)
	}
	return nil
}

func parseUpdate(text string, tags map[string]string) (update, error) {
	name, number, found := strings.Cut(text, "=")
	if !found {
		return update{}, fmt.Errorf("expected NAME=VALUE or NAME+=VALUE, not %q", text)
	}
	name, counts := strings.CutSuffix(name, "+")
	if err := appset.CheckName(name); err != nil {
		return update{}, err
	}
	if name == appset.Phase {
		return update{}, errors.New("the name phase is kept for phases; use --phase NAME")
	}
	// Values come from other programs' output: wc pads them, and Fortran writes 1.5D-06.
	value, err := strconv.ParseFloat(strings.NewReplacer("D", "e", "d", "e").Replace(strings.TrimSpace(number)), 64)
	switch {
	case err != nil || math.IsNaN(value) || math.IsInf(value, 0) || strings.ContainsAny(number, "xX_"):
		return update{}, fmt.Errorf("the value of %s must be a finite decimal number, not %q", name, number)
	case counts && value < 0:
		return update{}, fmt.Errorf("the counter %s cannot go down; for a gauge, write %s=VALUE", name, name)
	case counts:
		return update{shm.Counter, appset.Instance(name, tags), value}, nil
	}
	return update{shm.Gauge, appset.Instance(name, tags), value}, nil
}

func phaseMark(phase string, tags map[string]string) (update, error) {
	if _, taken := tags[appset.PhaseTag]; taken {
		return update{}, errors.New("a phase cannot have another tag called name")
	}
	tags = maps.Clone(tags)
	if phase != "" {
		if err := appset.AddTag(tags, appset.PhaseTag+"="+phase); err != nil {
			return update{}, fmt.Errorf("--phase: %w", err)
		}
	}
	return update{kind: shm.Mark, instance: appset.Instance(appset.Phase, tags)}, nil
}

func (c *publishCommand) Run() error {
	segment, err := shm.NewSegment(len(c.updates))
	if err != nil {
		return err
	}
	defer segment.File.Close()
	for i, u := range c.updates {
		slot := &segment.Slots[i]
		slot.Describe(u.kind, u.instance)
		if u.kind == shm.Gauge {
			slot.Set(u.value)
		} else {
			slot.Add(u.value)
		}
	}
	conn, err := shm.Dial(cmp.Or(c.Socket, shm.SocketPath()))
	if err != nil {
		return fmt.Errorf("cannot reach strobed; is it running, and is --socket its [node] socket? %w", err)
	}
	defer conn.Close()
	// A refusal may come before the offer is read, so the answer counts first.
	return awaitVerdict(conn, errors.Join(conn.SetDeadline(time.Now().Add(10*time.Second)), shm.Offer(conn, segment.File)))
}

// awaitVerdict returns once the daemon has read the values, and knows whose they are.
func awaitVerdict(conn *os.File, offerErr error) error {
	var complaints []error
	answers := bufio.NewScanner(conn)
	for answers.Scan() {
		if answers.Text() == shm.Done {
			return errors.Join(complaints...)
		}
		complaints = append(complaints, errors.New(strings.TrimPrefix(answers.Text(), shm.Complaint)))
	}
	if len(complaints) > 0 {
		return errors.Join(complaints...)
	}
	return fmt.Errorf("no answer from strobed: %w", cmp.Or(offerErr, answers.Err(), io.ErrUnexpectedEOF))
}
