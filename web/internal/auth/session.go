package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"strobe/metric"
	"strobe/query/remote/wire"
	"strobe/web/internal/route"
)

const (
	linkLifetime    = 5 * time.Minute
	sessionLifetime = 12 * time.Hour
)

// The purposes for which a grant is sealed.
const (
	forLink    = "link"
	forSession = "session"
	forOwner   = "owner"
)

// grant is what was proven. It holds no role, so that a session follows its token and its user's groups.
type grant struct {
	User string `json:"n,omitempty"`
	UID  string `json:"u,omitempty"`
	// Token is the ID of a stored token.
	Token string `json:"t,omitempty"`
	// Owner is whoever started the server.
	Owner   bool   `json:"o,omitempty"`
	Expires int64  `json:"e,omitempty"`
	Nonce   string `json:"r,omitempty"`
	// Generation is set in a session, which is good while that is its holder's.
	Generation int `json:"g,omitempty"`
}

func (a *Authenticator) sign(text string) string {
	mac := hmac.New(sha256.New, a.key)
	mac.Write([]byte(text))
	return text + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:18])
}

func (a *Authenticator) seal(purpose string, g grant) string {
	data, _ := json.Marshal(g) // it is strings and numbers
	return a.sign(purpose + "." + base64.RawURLEncoding.EncodeToString(data))
}

func (a *Authenticator) unseal(purpose, sealed string) (g grant, err error) {
	body, _, _ := strings.Cut(strings.TrimPrefix(sealed, purpose+"."), ".")
	data, err := base64.RawURLEncoding.DecodeString(body)
	if err != nil || !hmac.Equal([]byte(sealed), []byte(a.sign(purpose+"."+body))) {
		return g, unauthorized("the link or session is not from this run of the server; get a new one with `strobe link`, or from `strobe serve`")
	}
	return g, json.Unmarshal(data, &g)
}

// OwnerToken returns an administrator's token that is stored nowhere, and lasts as long as the process.
func (a *Authenticator) OwnerToken() string {
	return a.seal(forOwner, grant{Owner: true, UID: strconv.Itoa(os.Getuid())})
}

// Link returns a token with which a browser may become the caller, once.
func (a *Authenticator) Link(c *Caller) (wire.Link, error) {
	if !c.direct {
		// Otherwise a session could prolong itself for ever.
		return wire.Link{}, route.Fail(http.StatusForbidden, "a link needs MUNGE or a token")
	}
	g := c.grant
	g.Expires, g.Nonce = a.now().Add(linkLifetime).Unix(), rand.Text()[:12]
	return wire.Link{Token: a.seal(forLink, g), Expires: metric.TimeOf(time.Unix(g.Expires, 0))}, nil
}

// Login exchanges a link's token, or any other, for a session.
func (a *Authenticator) Login(ctx context.Context, secret string) (*http.Cookie, error) {
	g, err := a.fromLink(secret)
	if err == nil {
		_, err = a.identity(ctx, g)
	}
	if err != nil {
		return nil, err
	}
	if g.Nonce != "" && !a.used.add(g, a.now()) {
		return nil, unauthorized("the link has been used; `strobe link` gives a new one")
	}
	g.Expires, g.Nonce, g.Generation = a.now().Add(sessionLifetime).Unix(), "", a.sessions.generation(g)
	return a.cookie(a.seal(forSession, g), int(sessionLifetime.Seconds())), nil
}

func (a *Authenticator) fromLink(secret string) (grant, error) {
	if strings.HasPrefix(secret, forLink+".") {
		return a.unseal(forLink, secret)
	}
	return a.fromToken(secret)
}

// Logout ends the caller's sessions, and returns the cookie that makes a browser forget one.
func (a *Authenticator) Logout(c *Caller) *http.Cookie {
	a.sessions.end(c.grant)
	return a.cookie("", -1)
}

func (a *Authenticator) cookie(value string, seconds int) *http.Cookie {
	return &http.Cookie{Name: a.Cookie, Value: value, Path: "/", MaxAge: seconds, HttpOnly: true, Secure: a.Secure, SameSite: http.SameSiteStrictMode}
}

// sessions counts how often each person or token has signed out. That ends all
// of their sessions, so that what is remembered cannot grow with the number of those.
type sessions struct {
	mu    sync.Mutex
	ended map[grant]int
}

func (g grant) holder() grant { return grant{User: g.User, UID: g.UID, Token: g.Token, Owner: g.Owner} }

func (s *sessions) generation(g grant) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ended[g.holder()] + 1
}

// end does nothing for a session that has ended, or a copy of it could end later ones.
func (s *sessions) end(g grant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g.Generation > s.ended[g.holder()] {
		s.ended[g.holder()] = g.Generation
	}
}

// usedLinks remembers links until they expire.
type usedLinks struct {
	mu      sync.Mutex
	expires map[string]int64
	pruned  time.Time
}

// add reports whether the link is new.
func (u *usedLinks) add(g grant, now time.Time) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if now.Sub(u.pruned) > time.Minute {
		maps.DeleteFunc(u.expires, func(_ string, expires int64) bool { return expires < now.Unix() })
		u.pruned = now
	}
	_, seen := u.expires[g.Nonce]
	u.expires[g.Nonce] = g.Expires
	return !seen
}
