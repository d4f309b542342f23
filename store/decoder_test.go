package store

import (
	"testing"

	fastjson "github.com/segmentio/encoding/json"

	"strobe/internal/testenv"
	"strobe/store/internal/journal"
)

func TestStateFilesAreParsedAsTheStandardLibraryWould(t *testing.T) {
	files := pairedFiles()
	// The file's own type would use the faster decoder in either case.
	files[positionsName] = func() any { return new([]journal.Position) }
	for name, newValue := range files {
		t.Run(name, func(t *testing.T) { testenv.CheckDecoder(t, newValue, fastjson.Unmarshal) })
	}
}
