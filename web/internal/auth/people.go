package auth

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

const (
	// rememberFor is how long a change in the site's directory may go unnoticed.
	rememberFor   = time.Minute
	lookupTimeout = 5 * time.Second
)

// people asks getent about users and groups. A static program cannot itself
// load the modules through which a site's LDAP or SSSD answers.
type people struct {
	log     *slog.Logger
	flights singleflight.Group

	mu      sync.Mutex
	answers map[string]answer
	swept   time.Time
}

type answer struct {
	line string
	at   time.Time
}

// person has what is known of a user.
type person struct{ name, uid, gid string }

func newPeople(log *slog.Logger) *people { return &people{log: log, answers: map[string]answer{}} }

// find takes a name or a UID.
func (p *people) find(ctx context.Context, name, uid string) person {
	// name:password:UID:GID:…
	entry := strings.Split(p.getent(ctx, "passwd", name+uid), ":")
	// getent takes a name of digits for a UID.
	if len(entry) > 3 && (entry[0] == name || entry[2] == uid) {
		return person{name: entry[0], uid: entry[2], gid: entry[3]}
	}
	return person{name: name, uid: uid}
}

func (p *people) inGroup(ctx context.Context, who person, group string) bool {
	// name:password:GID:members
	entry := strings.Split(p.getent(ctx, "group", group), ":")
	if len(entry) < 4 || who.gid == "" {
		return false
	}
	// Large directories often leave the members out, and answer only for the user.
	return entry[2] == who.gid || slices.Contains(strings.Split(entry[3], ","), who.name) ||
		slices.Contains(strings.Fields(strings.TrimPrefix(p.getent(ctx, "initgroups", who.name), who.name)), entry[2])
}

// getent returns an entry, or nothing if there is none or it cannot be had.
func (p *people) getent(ctx context.Context, database, key string) string {
	question := database + " " + key
	p.mu.Lock()
	known := p.answers[question]
	p.mu.Unlock()
	if time.Since(known.at) < rememberFor {
		return known.line
	}
	line, _, _ := p.flights.Do(question, func() (any, error) {
		// Other requests may wait for this answer.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookupTimeout)
		defer cancel()
		command := exec.CommandContext(ctx, "getent", "--", database, key)
		command.WaitDelay = time.Second
		out, err := command.Output()
		const notFound = 2
		if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != notFound) {
			p.log.Warn("getent failed, so a user may lack their name or role for a minute", "question", question, "error", err)
		}
		line, _, _ := strings.Cut(string(out), "\n")
		p.remember(question, line)
		return line, nil
	})
	return line.(string)
}

func (p *people) remember(question, line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.swept) > rememberFor {
		maps.DeleteFunc(p.answers, func(_ string, a answer) bool { return time.Since(a.at) > rememberFor })
		p.swept = time.Now()
	}
	p.answers[question] = answer{line: line, at: time.Now()}
}
