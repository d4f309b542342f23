package wire

import (
	"cmp"
	"errors"
	"fmt"
	"io"
)

// The protocol versions that this build speaks.
const (
	oldestVersion = 1
	newestVersion = 1
)

const (
	magic        = "STRB"
	tlsHandshake = 0x16
)

// TLSRequired is the greeting for a peer that should have begun with TLS.
const TLSRequired = magic + "\x00\x00"

// errPeerWantsTLS means that one end has a key and the other has none.
var errPeerWantsTLS = errors.New("the peer uses TLS and this end does not; give both the same [security] key_file")

// Greet is the start of a connection for the end that dialled. It fails unless
// there is a version that both ends speak.
func Greet(conn io.ReadWriter) error {
	if err := writeGreeting(conn); err != nil {
		return err
	}
	var peer [len(TLSRequired)]byte
	if _, err := io.ReadFull(conn, peer[:]); err != nil {
		return err
	}
	return agree(peer[:])
}

// Answer is Greet for the end that accepted. It answers even a bad greeting,
// so that the peer can tell its administrator what is wrong.
func Answer(conn io.ReadWriter) error {
	var peer [len(TLSRequired)]byte
	if _, err := io.ReadFull(conn, peer[:]); err != nil {
		return err
	}
	writeErr := writeGreeting(conn)
	return cmp.Or(agree(peer[:]), writeErr)
}

func writeGreeting(w io.Writer) error {
	_, err := w.Write(append([]byte(magic), oldestVersion, newestVersion))
	return err
}

func agree(greeting []byte) error {
	oldest, newest := int(greeting[len(magic)]), int(greeting[len(magic)+1])
	switch {
	case greeting[0] == tlsHandshake || string(greeting) == TLSRequired:
		return errPeerWantsTLS
	case string(greeting[:len(magic)]) != magic:
		return fmt.Errorf("the peer does not speak Strobe's protocol: it began with %q", greeting)
	case max(oldest, oldestVersion) > min(newest, newestVersion):
		return fmt.Errorf("the peer speaks protocol versions %d to %d and this program %d to %d; upgrade the older one",
			oldest, newest, oldestVersion, newestVersion)
	}
	return nil
}
