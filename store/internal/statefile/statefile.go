// Package statefile keeps the JSON files that a store cannot work out again from its rows.
//
// Each is a JSON object that ends in a generation, which counts its saves, and a checksum. It is written twice: in
// its place, and then in the directory of spares. So a file that is missing, or has a lower generation than its
// spare, was not left so by a crash, and the spare can take its place. The first release's files have neither field,
// and count as generation 0.
package statefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"

	fastjson "github.com/segmentio/encoding/json"

	"strobe/internal/disk"
	"strobe/store/internal/damage"
)

// SpareDir holds the second copies. It lies outside state/, which may be lost as a whole.
const SpareDir = "spare"

const longestTrailer = 64

var trailer = regexp.MustCompile(`,?"generation":(\d{1,18}),"crc32":"([0-9a-f]{8})"}\n$`)

// Spare returns the name of a file's second copy.
func Spare(name string) string { return path.Join(SpareDir, path.Base(name)) }

// Save replaces a file and its spare with a value, which must be a JSON object. After an error the file may have been replaced.
func Save(dir disk.Dir, name string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	text = text[:len(text)-1]
	if len(text) > 1 {
		text = append(text, ',')
	}
	next := max(savedGeneration(dir, name), savedGeneration(dir, Spare(name))) + 1
	text = fmt.Appendf(text, `"generation":%d,"crc32":"`, next)
	text = fmt.Appendf(text, "%08x\"}\n", crc32.ChecksumIEEE(text))
	if err := disk.Replace(dir, name, text); err != nil {
		return err
	}
	return disk.Replace(dir, Spare(name), text)
}

// savedGeneration reads only the end of a file, and returns 0 if that fails.
func savedGeneration(dir disk.Dir, name string) uint64 { return generation(savedEnd(dir, name)) }

func savedEnd(dir disk.Dir, name string) []byte {
	file, err := dir.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	size, _ := file.Size()
	end, _ := disk.ReadFrom(file, max(0, size-longestTrailer))
	return end
}

func generation(text []byte) uint64 {
	match := trailer.FindSubmatch(text[max(0, len(text)-longestTrailer):])
	if match == nil {
		return 0
	}
	n, _ := strconv.ParseUint(string(match[1]), 10, 64) // 18 digits always fit
	return n
}

// HasChecksum reports whether a file was written by Save, and not by the first release.
func HasChecksum(text []byte) bool { return generation(text) > 0 }

// content returns a file's JSON without the generation and the checksum.
func content(text []byte) ([]byte, error) {
	if !trailer.Match(text[max(0, len(text)-longestTrailer):]) {
		return text, nil
	}
	start, err := members(text)
	return append(start, '}'), err
}

func members(text []byte) ([]byte, error) {
	start := max(0, len(text)-longestTrailer)
	match := trailer.FindSubmatchIndex(text[start:])
	if match == nil {
		return nil, errors.New("it has no checksum")
	}
	sumAt := start + match[4]
	if fmt.Sprintf("%08x", crc32.ChecksumIEEE(text[:sumAt])) != string(text[sumAt:sumAt+8]) {
		return nil, errors.New("its checksum is wrong")
	}
	return slices.Clip(text[:start+match[0]]), nil
}

// Read returns a file's bytes for Parse, or nil if it has never been saved. For one that is older than its spare, it
// returns the bytes and an error. The file may be saved meanwhile.
func Read(dir disk.Dir, name string) ([]byte, error) {
	// The spare is written last, so it is read first.
	least := savedGeneration(dir, Spare(name))
	text, err := disk.ReadFile(dir, name)
	missing := errors.Is(err, fs.ErrNotExist)
	switch {
	case err != nil && !missing:
		return nil, err
	case generation(text) >= least || SoundSpare(dir, name) == nil:
		return text, nil
	case missing:
		return nil, damage.Errorf(dir, "%s is missing", dir.Path(name))
	case generation(text) == 0 && !json.Valid(text):
		return text, damage.Errorf(dir, "%s is damaged", dir.Path(name))
	}
	return text, damage.Errorf(dir, "%s is older than the rest of the store, or damaged", dir.Path(name))
}

// Reread is Read for a caller that has a sound copy from earlier, or nil. If the file has not been saved since, it
// reads only the end, and returns that copy itself.
func Reread(dir disk.Dir, name string, earlier []byte) ([]byte, error) {
	end := earlier[max(0, len(earlier)-longestTrailer):]
	if HasChecksum(end) && savedGeneration(dir, Spare(name)) <= generation(end) && bytes.Equal(savedEnd(dir, name), end) {
		return earlier, nil
	}
	return Read(dir, name)
}

// Members returns the JSON in what Read gave without its closing brace, or nil unless it has a checksum and passes it.
func Members(text []byte) []byte {
	start, _ := members(text) // Parse says what is wrong
	return start
}

// Parse takes what Read gave. With no file, value stays as it is.
func Parse(dir disk.Dir, name string, text []byte, value any) error {
	if text == nil {
		return nil
	}
	// Some files have an entry for each node, and every command reads them. Where only parsing can find damage, the standard decoder does it.
	unmarshal := json.Unmarshal
	if HasChecksum(text) {
		unmarshal = fastjson.Unmarshal
	}
	text, err := content(text)
	if err == nil {
		err = unmarshal(text, value)
	}
	if err != nil {
		return damage.Errorf(dir, "%s is damaged: %w", dir.Path(name), err)
	}
	return nil
}

// Load is Read and Parse.
func Load(dir disk.Dir, name string, value any) error {
	text, err := Read(dir, name)
	if err != nil {
		return err
	}
	return Parse(dir, name, text, value)
}

// SoundSpare returns the bytes of a file's spare, or nil if that is missing or damaged.
func SoundSpare(dir disk.Dir, name string) []byte {
	text, err := disk.ReadFile(dir, Spare(name))
	if err != nil || generation(text) == 0 {
		return nil
	}
	if _, err := content(text); err != nil {
		return nil
	}
	return text
}

// VerifySpare returns an error if a file has a spare that is damaged.
func VerifySpare(dir disk.Dir, name string) error {
	exists, err := disk.Exists(dir, Spare(name))
	if exists && SoundSpare(dir, name) == nil {
		return damage.Errorf(dir, "%s is damaged", dir.Path(Spare(name)))
	}
	return err
}

// RenewSpare makes the spare of a sound file the same as it. Nobody else may be saving the file.
func RenewSpare(dir disk.Dir, name string) error {
	text, err := Read(dir, name)
	if err != nil || generation(text) == 0 || bytes.Equal(text, SoundSpare(dir, name)) {
		return err
	}
	if _, err := content(text); err != nil {
		return damage.Errorf(dir, "%s is damaged: %w", dir.Path(name), err)
	}
	return disk.Replace(dir, Spare(name), text)
}
