package plots

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"strobe/internal/hostlist"
	"strobe/internal/parallel"
	"strobe/quantity"
	"strobe/query"
)

// atOnce is how many scans or panels one step of a page works on at a time.
const atOnce = 4

// request asks for a panel.
type request struct {
	quantity quantity.Quantity
	instance string
	limit    *float64
	// unlessIdle drops a panel that would show only zeros.
	unlessIdle bool
}

// panels reads several at once. It leaves out those with no data, and says in a
// note why any other is missing: one refusal should not cost the whole page.
func (d dataset) panels(ctx context.Context, requests []request, r reading) (panels []*query.Panel, notes []string, err error) {
	panels, notes = make([]*query.Panel, len(requests)), make([]string, len(requests))
	nodes := slices.SortedFunc(slices.Values(r.nodes), hostlist.Compare)
	var tasks []parallel.Task
	for i, wanted := range requests {
		tasks = append(tasks, func(ctx context.Context) error {
			f, err := d.read(ctx, wanted.quantity.Narrow(wanted.instance), r)
			if err != nil || len(f.tracks) == 0 {
				notes[i], err = excuse(wanted.quantity.Title, err)
				return err
			}
			if p := newPanel(wanted.quantity, f, nodes); !wanted.unlessIdle || !idle(p) {
				p.Instance, p.Limit, panels[i] = wanted.instance, wanted.limit, p
			}
			return nil
		})
	}
	err = parallel.Run(ctx, atOnce, tasks...)
	return slices.DeleteFunc(panels, func(p *query.Panel) bool { return p == nil }), slices.DeleteFunc(notes, func(note string) bool { return note == "" }), err
}

// excuse turns a refusal into a note, and returns any other error.
func excuse(title string, err error) (note string, _ error) {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, query.ErrTooLarge) {
		return fmt.Sprintf("%s is not shown: %v.", title, err), nil
	}
	return "", err
}

// extras returns requests for metrics by name, each with an optional ":INSTANCE".
func (d dataset) extras(names []string) ([]request, error) {
	const most = 8
	if len(names) > most {
		return nil, query.Refuse(query.ErrTooLarge, "a page can add %d metrics", most)
	}
	var requests []request
	for _, name := range names {
		name, instance, _ := strings.Cut(name, ":")
		q, err := d.quantity(name)
		if err != nil {
			return nil, err
		}
		requests = append(requests, request{quantity: q, instance: instance})
	}
	return requests, nil
}
