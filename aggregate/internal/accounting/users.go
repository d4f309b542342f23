package accounting

import (
	"context"
	"errors"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"strobe/metric"
)

const (
	lookupTimeout = 2 * time.Second
	nameKeptFor   = time.Hour
	missKeptFor   = 5 * time.Minute
	mostNames     = 1 << 16
)

// Users turns UIDs into names through getent, which sees the site's directory
// as a static program cannot. It is not safe for concurrent use.
type Users struct {
	names map[uint64]cachedName
	// retryAt spares callers one timeout after another while the directory is down.
	retryAt time.Time
}

type cachedName struct {
	name    string
	expires time.Time
}

// NewUsers returns Users that know no name yet.
func NewUsers() *Users { return &Users{names: map[uint64]cachedName{}} }

// Name returns the name for a UID in decimal, or "" if it cannot be found.
func (u *Users) Name(ctx context.Context, uid string) string {
	number, err := strconv.ParseUint(uid, 10, 32)
	cached, now := u.names[number], time.Now()
	if err != nil {
		return ""
	} else if now.Before(cached.expires) || now.Before(u.retryAt) {
		return cached.name
	}
	line, err := output(ctx, lookupTimeout, "getent", "passwd", strconv.FormatUint(number, 10))
	if _, answered := errors.AsType[*exec.ExitError](err); err != nil && !answered {
		u.retryAt = now.Add(missKeptFor)
		return cached.name
	}
	if len(u.names) >= mostNames {
		clear(u.names)
	}
	cached = cachedName{expires: now.Add(missKeptFor)}
	if name, _, found := strings.Cut(string(line), ":"); found {
		cached = cachedName{metric.CleanText(name), now.Add(nameKeptFor)}
	}
	u.names[number] = cached
	return cached.name
}
