// Package auth finds out who made a request.
package auth

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"strobe/internal/munge"
	"strobe/query/access"
	"strobe/query/remote/wire"
	"strobe/web/internal/route"
	"strobe/web/token"
)

// Options configures an Authenticator.
type Options struct {
	Tokens token.Store
	// Munge is empty where MUNGE is not accepted.
	Munge munge.Socket
	// IsOwnHost reports whether a request's Host names this server.
	IsOwnHost func(*http.Request) bool
	Roles     Roles
	Proxy     *Proxy
	// Cookie is the name of the session's cookie, and Secure keeps it to HTTPS.
	Cookie string
	Secure bool
	Log    *slog.Logger
}

// Authenticator is safe for concurrent use.
type Authenticator struct {
	Options
	now       func() time.Time
	directory *directory
	proxy     *trustedProxy
	// key signs links and sessions, which therefore end with the process.
	key      []byte
	used     usedLinks
	sessions sessions
	// decodes keeps a flood of credentials from the munged that the scheduler also needs.
	decodes *semaphore.Weighted
}

// New reads the files that the options name.
func New(o Options) (*Authenticator, error) {
	proxy, err := o.Proxy.load()
	return &Authenticator{
		Options: o, now: time.Now, proxy: proxy, key: []byte(rand.Text()), decodes: semaphore.NewWeighted(2),
		directory: &directory{log: o.Log, cache: map[string]cacheEntry{}},
		used:      usedLinks{expires: map[string]int64{}}, sessions: sessions{ended: map[grant]int{}},
	}, err
}

// Caller is someone whose identity is proven.
type Caller struct {
	access.Identity
	grant grant
	// direct is set if the proof was not a browser's or a proxy's.
	direct bool
}

// ErrAnonymous is the error for a request that offers no identity.
var ErrAnonymous = unauthorized("this needs an identity: run `strobe link` on a login node, or use a token from `strobe token`")

func unauthorized(format string, args ...any) error {
	return route.Fail(http.StatusUnauthorized, format, args...)
}

// Identify returns the caller. A proof that is offered and fails is an error, whatever else the request has.
func (a *Authenticator) Identify(r *http.Request) (*Caller, error) {
	var g grant
	var err error
	scheme, proof, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	cookie, cookieErr := r.Cookie(a.Cookie)
	direct := false
	proof = strings.TrimSpace(proof)
	switch {
	case strings.EqualFold(scheme, wire.MungeScheme):
		g.UID, err = a.mungeUID(r, proof)
		direct = true
	case a.proxy.claims(r):
		// A proxy may pass on a bearer token that was meant for itself.
		g.User, err = a.proxy.user(r)
	case strings.EqualFold(scheme, "Bearer"):
		g, err = a.fromToken(proof)
		direct = true
	case cookieErr == nil:
		g, err = a.unseal(forSession, cookie.Value)
	default:
		err = ErrAnonymous
	}
	if err != nil {
		return nil, err
	}
	id, err := a.identity(r.Context(), g)
	return &Caller{Identity: id, grant: g, direct: direct}, err
}

// Session returns the caller whose session a request has, and otherwise nobody.
func (a *Authenticator) Session(r *http.Request) *Caller {
	if cookie, err := r.Cookie(a.Cookie); err == nil {
		if g, err := a.unseal(forSession, cookie.Value); err == nil {
			return &Caller{grant: g}
		}
	}
	return &Caller{}
}

// Recheck returns a caller's identity as it is now. It fails if their token or session has ended since.
func (a *Authenticator) Recheck(ctx context.Context, c *Caller) (access.Identity, error) {
	return a.identity(ctx, c.grant)
}

func (a *Authenticator) fromToken(secret string) (grant, error) {
	if strings.HasPrefix(secret, forOwner+".") {
		return a.unseal(forOwner, secret)
	}
	t, err := a.Tokens.Verify(secret, a.now())
	return grant{Token: t.ID}, tokenError(err)
}

func tokenError(err error) error {
	if errors.Is(err, token.ErrUnknown) || errors.Is(err, token.ErrExpired) {
		return unauthorized("%v", err)
	}
	return err
}

// identity works out what a grant stands for at this moment.
func (a *Authenticator) identity(ctx context.Context, g grant) (access.Identity, error) {
	if g.Expires != 0 && a.now().Unix() >= g.Expires {
		return access.Identity{}, unauthorized("the link or session has expired; `strobe link` gives a new one")
	}
	var t token.Token
	if g.Token != "" {
		var err error
		t, err = a.Tokens.Get(g.Token, a.now())
		if err != nil {
			return access.Identity{}, tokenError(err)
		}
	}
	if g.Generation != 0 && g.Generation != a.sessions.generation(g) {
		return access.Identity{}, unauthorized("the session was signed out; `strobe link` gives a new one")
	}
	p := a.directory.find(ctx, cmp.Or(t.User, g.User), g.UID)
	id := access.Identity{User: p.name, UID: p.uid, Role: t.Role, Accounts: t.Accounts}
	switch {
	// Whoever is the superuser on a host with the MUNGE key can be anyone.
	case g.Owner || g.UID == "0":
		id.Role = access.Admin
	case id.Role == 0:
		id.Role, id.Accounts = a.Roles.of(p.name, func(group string) bool { return a.directory.inGroup(ctx, p, group) })
	}
	return id, nil
}

func (a *Authenticator) mungeUID(r *http.Request, credential string) (string, error) {
	if a.Munge == "" {
		return "", unauthorized("this server does not accept MUNGE; use a token")
	}
	if !a.IsOwnHost(r) {
		return "", unauthorized("this server does not know itself as %.100q; use its own name and port, or set url under [http]", r.Host)
	}
	if err := a.decodes.Acquire(r.Context(), 1); err != nil {
		return "", err
	}
	defer a.decodes.Release(1)
	uid, payload, err := a.Munge.Decode(r.Context(), credential)
	if refusal, ok := errors.AsType[munge.Refusal](err); ok {
		return "", unauthorized("%v", refusal)
	} else if err != nil {
		a.Log.Warn("a MUNGE credential could not be checked", "error", err)
		return "", route.Fail(http.StatusServiceUnavailable, "the server cannot reach its munged; a token would still work")
	}
	if !bytes.Equal(payload, wire.MungePayload(r.Method, r.Host, r.URL.RequestURI())) {
		return "", unauthorized("the MUNGE credential was made for another request")
	}
	return strconv.FormatUint(uint64(uid), 10), nil
}
