package textfile

import (
	"fmt"
	"io"
	"os"
	"strings"
)

// ReadSecret returns the password or token in a file, however an editor saved it. It
// refuses a file that every user may read.
func ReadSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	if info.Mode().Perm()&0o007 != 0 {
		return "", fmt.Errorf("%s is open to every user; run chmod o= on it", path)
	}
	const longest = 1024
	data, err := io.ReadAll(io.LimitReader(file, 2*longest+8))
	if err != nil {
		return "", err
	}
	secret := strings.TrimSpace(Text(data))
	if secret == "" || len(secret) > longest || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold the secret alone, as one word of ASCII", path)
	}
	return secret, nil
}
