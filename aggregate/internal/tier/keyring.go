package tier

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/hashicorp/memberlist"

	"strobe/internal/wake"
)

// keyring keeps memberlist's keys the same as those of a source.
type keyring struct {
	ring      memberlist.Keyring
	source    func() ([][]byte, error)
	installed [][]byte
}

func newKeyring(source func() ([][]byte, error)) (*keyring, error) {
	k := &keyring{source: source}
	_, err := k.refresh()
	return k, err
}

func (k *keyring) follow(ctx context.Context, period time.Duration, log *slog.Logger) {
	failing := false
	for wake.Sleep(ctx, period) {
		changed, err := k.refresh()
		if err != nil && !failing {
			log.Warn("cannot read the gossip keys; keeping the last good ones", "error", err)
		} else if changed {
			log.Info("the gossip keys changed", "keys", len(k.installed))
		}
		failing = err != nil
	}
}

func (k *keyring) refresh() (changed bool, err error) {
	keys, err := k.source()
	if err != nil {
		return false, err
	}
	if len(keys) == 0 {
		return false, errors.New("there is no key") // an empty ring would turn encryption off
	}
	if slices.EqualFunc(keys, k.installed, bytes.Equal) {
		return false, nil
	}
	for _, key := range keys {
		if err := memberlist.ValidateKey(key); err != nil {
			return false, err
		}
	}
	if err := k.install(keys); err != nil {
		return false, err
	}
	k.installed = keys
	return true, nil
}

// install moves the wanted keys to the front and drops the rest from the back.
// RemoveKey of any but the last shifts a slice that is being read without a lock.
// That each key is briefly the primary costs a packet at worst.
func (k *keyring) install(keys [][]byte) error {
	for _, key := range slices.Backward(keys) {
		if err := errors.Join(k.ring.AddKey(key), k.ring.UseKey(key)); err != nil {
			return err
		}
	}
	for _, key := range slices.Backward(k.ring.GetKeys()) {
		if slices.ContainsFunc(keys, func(wanted []byte) bool { return bytes.Equal(wanted, key) }) {
			break
		}
		if err := k.ring.RemoveKey(key); err != nil {
			return err
		}
	}
	return nil
}
