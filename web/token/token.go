// Package token keeps access tokens in a store's directory. Each is a file that
// holds a hash, and is read at each use, so that a running server needs no notice.
package token

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/query/access"
)

const (
	prefix = "strobe_"
	folder = "state/tokens"
)

var validID = regexp.MustCompile(`^[a-z2-7]{8}$`)

// The reasons for which a token is refused.
var (
	ErrUnknown = errors.New("the token is not known; it may have been revoked")
	ErrExpired = errors.New("the token has expired")
)

// Token is what a token stands for.
type Token struct {
	ID   string `json:"id"`
	User string `json:"user"`
	// Role is zero for a token that has whatever role the server gives its user.
	Role     access.Role `json:"role,omitzero"`
	Accounts []string    `json:"accounts,omitempty"`
	Note     string      `json:"note,omitempty"`
	Created  metric.Time `json:"created"`
	// Expires is zero for never.
	Expires metric.Time `json:"expires,omitzero"`
}

type record struct {
	Token
	// A secret of 130 random bits needs no slow hash.
	SHA256 string `json:"sha256"`
}

// Store is the directory of a store.
type Store string

func fileOf(id string) string { return path.Join(folder, id+".json") }

func hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// Create fills in t's ID and time, and returns the secret, which is not kept.
func (s Store) Create(t *Token) (secret string, err error) {
	t.ID, t.Created = strings.ToLower(rand.Text()[:8]), metric.TimeOf(time.Now().Truncate(time.Second))
	secret = prefix + t.ID + "_" + rand.Text()
	// An administrator may run this in a directory whose owner has less privilege, and could plant links.
	root, err := os.OpenRoot(string(s))
	if err != nil {
		return "", err
	}
	defer root.Close()
	if err := root.MkdirAll(folder, 0o750); err != nil {
		return "", err
	}
	temporary := path.Join(folder, "."+t.ID)
	file, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
	if err != nil {
		return "", err
	}
	err = json.NewEncoder(file).Encode(record{Token: *t, SHA256: hash(secret)})
	if err := errors.Join(err, file.Sync(), file.Close(), handOver(root, path.Dir(folder), folder, temporary)); err != nil {
		return "", errors.Join(err, root.Remove(temporary))
	}
	return secret, root.Rename(temporary, fileOf(t.ID))
}

// handOver gives what the superuser made to the store's owner, whose server has to read it.
func handOver(root *os.Root, names ...string) error {
	info, err := root.Stat(".")
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	for _, name := range names {
		err = errors.Join(err, root.Lchown(name, int(owner.Uid), int(owner.Gid)))
	}
	return err
}

func (s Store) read(id string) (r record, err error) {
	if s == "" || !validID.MatchString(id) {
		return r, ErrUnknown
	}
	err = disk.ReadJSON(disk.OS(s), fileOf(id), &r)
	if errors.Is(err, fs.ErrNotExist) {
		err = ErrUnknown
	}
	return r, err
}

// Verify returns the token that a secret belongs to, if it is good at that time.
func (s Store) Verify(secret string, now time.Time) (Token, error) {
	id, _, _ := strings.Cut(strings.TrimPrefix(secret, prefix), "_")
	r, err := s.read(id)
	if err != nil {
		return Token{}, err
	}
	if subtle.ConstantTimeCompare([]byte(r.SHA256), []byte(hash(secret))) != 1 {
		return Token{}, ErrUnknown
	}
	return r.at(now)
}

// Get is Verify for a token whose secret was shown earlier.
func (s Store) Get(id string, now time.Time) (Token, error) {
	r, err := s.read(id)
	if err != nil {
		return Token{}, err
	}
	return r.at(now)
}

func (r record) at(now time.Time) (Token, error) {
	if r.Expires != 0 && metric.TimeOf(now) >= r.Expires {
		return Token{}, ErrExpired
	}
	return r.Token, nil
}

// List returns the tokens, oldest first, and says which could not be read.
func (s Store) List() ([]Token, error) {
	names, err := disk.OS(s).List(folder)
	var tokens []Token
	for _, name := range names {
		if r, readErr := s.read(strings.TrimSuffix(name, ".json")); readErr == nil {
			tokens = append(tokens, r.Token)
		} else if !errors.Is(readErr, ErrUnknown) {
			err = errors.Join(err, readErr)
		}
	}
	slices.SortStableFunc(tokens, func(a, b Token) int { return int(a.Created - b.Created) })
	return tokens, err
}

// Revoke ends a token, and the sessions that came from it.
func (s Store) Revoke(id string) error {
	if _, err := s.read(id); errors.Is(err, ErrUnknown) {
		return fmt.Errorf("there is no token with the ID %.16q; `strobe token list` shows them", id)
	}
	return disk.OS(s).Remove(fileOf(id))
}
