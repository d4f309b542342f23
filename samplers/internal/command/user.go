package command

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"syscall"

	"strobe/samplers/internal/source"
)

const (
	defaultUser = "nobody"
	// nobodyID is the kernel's overflow ID, for images that have no such user.
	nobodyID = 65534
)

// credential returns the user to change to, or nil to stay the daemon's.
func credential(name string) (*syscall.Credential, error) {
	isRoot := os.Getuid() == 0 || os.Geteuid() == 0
	if name == "" {
		if !isRoot {
			return nil, nil
		}
		name = defaultUser
	}
	// os/user would link the C library into builds that have cgo. Without a
	// readable file, numbers and the default still work.
	passwd, _ := os.ReadFile("/etc/passwd")
	user, err := lookupUser(name, string(passwd))
	switch {
	case err != nil:
		return nil, source.Blocked(err, `name a local user, or give numbers as "UID:GID"`)
	case user.Uid == 0 || user.Gid == 0:
		return nil, source.Blocked(errors.New("commands may not run as root or in its group"), "name an unprivileged user")
	case isRoot:
		return user, nil
	case int(user.Uid) != os.Geteuid():
		return nil, source.Blocked(fmt.Errorf("only root can run commands as %s", name), "name no user, and they run as strobed's own")
	}
	return nil, nil
}

func lookupUser(name, passwd string) (*syscall.Credential, error) {
	if uid, gid, isNumeric := strings.Cut(name, ":"); isNumeric {
		return parseIDs(uid, gid)
	}
	for line := range strings.Lines(passwd) {
		if fields := strings.Split(line, ":"); len(fields) > 4 && fields[0] == name {
			return parseIDs(fields[2], fields[3])
		}
	}
	if name == defaultUser {
		return &syscall.Credential{Uid: nobodyID, Gid: nobodyID}, nil
	}
	return nil, fmt.Errorf("no user %q in /etc/passwd", name)
}

func parseIDs(uidText, gidText string) (*syscall.Credential, error) {
	uid, uidErr := strconv.ParseUint(uidText, 10, 32)
	gid, gidErr := strconv.ParseUint(gidText, 10, 32)
	// To the kernel, all ones means "leave as it is".
	if uidErr != nil || gidErr != nil || max(uid, gid) == math.MaxUint32 {
		return nil, fmt.Errorf("%q is not a user and a group ID", uidText+":"+gidText)
	}
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, nil
}
