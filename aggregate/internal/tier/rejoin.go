package tier

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// formerPerRound bounds the connections spent on members that may be gone for good.
const formerPerRound = 8

// rejoiner joins, again and again, the seeds and former members that are not in the
// tier. memberlist soon forgets the dead, and so never heals a long partition.
type rejoiner struct {
	list    *memberlist.Memberlist
	members *membership
	seeds   []endpoint
	network network
	log     *slog.Logger
}

func (s *rejoiner) run(ctx context.Context, period time.Duration) {
	failing := make([]bool, len(s.seeds))
	for {
		// memberlist's Join cannot be cancelled, so an unfinished round is left to time out.
		finished := make(chan struct{})
		go func() {
			defer close(finished)
			s.round(ctx, failing)
		}()
		select {
		case <-finished:
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(period):
		case <-ctx.Done():
			return
		}
	}
}

// round tries all at once, so that a silent host delays no other. It logs a seed
// only when it begins to fail.
func (s *rejoiner) round(ctx context.Context, failing []bool) {
	var attempts sync.WaitGroup
	defer attempts.Wait()
	for i, seed := range s.seeds {
		attempts.Go(func() {
			err := s.joinSeed(ctx, seed)
			if err != nil && !failing[i] && ctx.Err() == nil {
				s.log.Warn("cannot join a member of the tier; will keep trying", "gossip", seed.String(), "error", err)
			}
			failing[i] = err != nil
		})
	}
	missing := s.members.missing()
	rand.Shuffle(len(missing), func(i, j int) { missing[i], missing[j] = missing[j], missing[i] })
	for _, address := range missing[:min(len(missing), formerPerRound)] {
		attempts.Go(func() { _ = s.join(ctx, address) }) // it was logged when it left
	}
}

// joinSeed resolves the name itself, as memberlist asks DNS before /etc/hosts. It
// tries every address, since a name may stand for many members.
func (s *rejoiner) joinSeed(ctx context.Context, seed endpoint) error {
	ips, err := s.network.lookup(ctx, seed.host)
	if err != nil {
		return err
	}
	errs := make([]error, len(ips))
	var attempts sync.WaitGroup
	for i, ip := range ips {
		attempts.Go(func() { errs[i] = s.join(ctx, netip.AddrPortFrom(ip, seed.port).String()) })
	}
	attempts.Wait()
	if slices.Contains(errs, nil) {
		return nil
	}
	return errors.Join(errs...)
}

func (s *rejoiner) join(ctx context.Context, address string) error {
	if ctx.Err() != nil || s.members.isLive(address) {
		return ctx.Err()
	}
	_, err := s.list.Join([]string{address})
	if cause := errors.Unwrap(err); cause != nil {
		return cause // the only item of a list that prints on several lines
	}
	return err
}
