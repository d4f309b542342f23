package procs

import "slices"

// IO is the bytes that were read from storage and written to it.
type IO struct{ Read, Written uint64 }

// Plus returns the sum.
func (a IO) Plus(b IO) IO { return IO{a.Read + b.Read, a.Written + b.Written} }

func (a IO) less(b IO) IO { return IO{Excess(a.Read, b.Read), Excess(a.Written, b.Written)} }

// IO returns the total of all the processes that there have been. It never falls.
// It is unknown until one of them could be read.
func (s *Survey) IO() (total IO, known bool) { return s.ledger.total, s.ledger.known }

// Denied reports whether the I/O is unknown for lack of privilege.
func (s *Survey) Denied() bool { return s.ledger.denied && !s.ledger.known }

// MayReadAll reports whether this process may read the I/O of any other.
func (s *Survey) MayReadAll() bool {
	data, _ := s.readFile(1, "io")
	_, ok := parseIO(data)
	return ok
}

// Reaped is for the parent of the job's first processes. It gives the total of all that it has waited for.
func (s *Survey) Reaped(total IO) { s.ledger.outside.advance(total) }

func parseIO(data []byte) (total IO, ok bool) {
	read, hasRead := Field(data, "read_bytes:")
	written, hasWritten := Field(data, "write_bytes:")
	return IO{read, written}, hasRead && hasWritten
}

// ioAccount is the I/O of one process, in which the kernel includes the children that it has waited for.
type ioAccount struct {
	// heir is the parent's account.
	heir *ioAccount
	// last is the latest reading or, once the process has gone, the part of it that has not shown up in an heir.
	last IO
	// gain is the rise in this round.
	gain IO
	// rounds counts those since the process went.
	rounds int
}

func (a *ioAccount) advance(total IO) {
	rise := total.less(a.last)
	a.gain, a.last = a.gain.Plus(rise), a.last.Plus(rise)
}

// ioLedger adds up the gains of processes, less what they have inherited and was counted before.
//
// A child that was last read at 70 goes on to 100, and exits. Its parent then gains
// 100, of which 30 count. Parents are read first, so that gain shows in the round
// in which the child is missed, or in the next. If it does not, the parent did not wait for it.
type ioLedger struct {
	total         IO
	known, denied bool
	// outside is the heir of the processes whose parent is not the job's.
	outside ioAccount
	closed  []*ioAccount
}

func (l *ioLedger) close(a *ioAccount) {
	if a.last != (IO{}) {
		l.closed = append(l.closed, a)
	}
}

// settle ends a round.
func (l *ioLedger) settle(live []*Process) {
	for _, gone := range l.closed {
		// An orphan goes to a further ancestor. The count ends a circle, which reused IDs could make.
		const generations = 64
		for heir, n := gone.heir, 0; heir != nil && n < generations; heir, n = heir.heir, n+1 {
			heir.gain, gone.last = heir.gain.less(gone.last), gone.last.less(heir.gain)
		}
		gone.rounds++
	}
	l.closed = slices.DeleteFunc(l.closed, func(a *ioAccount) bool { return a.rounds == 2 || a.last == IO{} })
	l.count(&l.outside)
	for _, p := range live {
		l.count(&p.ioAccount)
	}
}

func (l *ioLedger) count(a *ioAccount) {
	l.total, a.gain = l.total.Plus(a.gain), IO{}
}
