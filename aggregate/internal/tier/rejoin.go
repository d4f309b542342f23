package tier

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"strobe/internal/wake"
)

// formerPerRound bounds the connections spent on members that may be gone for good.
const formerPerRound = 8

// keepJoining joins, again and again, the seeds and former members that are not in the
// tier. memberlist soon forgets the dead, and so never heals a long partition.
func (t *Tier) keepJoining(ctx context.Context, seeds []endpoint, period time.Duration) {
	failing := make([]bool, len(seeds))
	t.joinAll(ctx, seeds, failing)
	for wake.Sleep(ctx, period) {
		t.joinAll(ctx, seeds, failing)
	}
}

// joinAll tries all at once, so that a silent host delays no other. It logs a seed
// only when it begins to fail.
func (t *Tier) joinAll(ctx context.Context, seeds []endpoint, failing []bool) {
	var attempts sync.WaitGroup
	defer attempts.Wait()
	for i, seed := range seeds {
		attempts.Go(func() {
			err := t.joinSeed(ctx, seed)
			if err != nil && !failing[i] && ctx.Err() == nil {
				t.log.Warn("cannot join a member of the tier; will keep trying", "gossip", seed.String(), "error", err)
			}
			failing[i] = err != nil
		})
	}
	missing := t.members.missing()
	rand.Shuffle(len(missing), func(i, j int) { missing[i], missing[j] = missing[j], missing[i] })
	for _, address := range missing[:min(len(missing), formerPerRound)] {
		attempts.Go(func() { _ = t.join(ctx, address) }) // it was logged when it left
	}
}

// joinSeed resolves the name itself, as memberlist asks DNS before /etc/hosts. It
// tries every address, since a name may stand for many members.
func (t *Tier) joinSeed(ctx context.Context, seed endpoint) error {
	ips, err := t.network.lookup(ctx, seed.host)
	if err != nil {
		return err
	}
	errs := make([]error, len(ips))
	var attempts sync.WaitGroup
	for i, ip := range ips {
		attempts.Go(func() { errs[i] = t.join(ctx, netip.AddrPortFrom(ip, seed.port).String()) })
	}
	attempts.Wait()
	if slices.Contains(errs, nil) {
		return nil
	}
	return errors.Join(errs...)
}

func (t *Tier) join(ctx context.Context, address string) error {
	if ctx.Err() != nil || t.members.isLive(address) {
		return ctx.Err()
	}
	_, err := t.list.Join([]string{address})
	if cause := errors.Unwrap(err); cause != nil {
		return cause // the only item of a list that prints on several lines
	}
	return err
}
