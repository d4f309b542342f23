package score

import (
	"testing"

	fastjson "github.com/segmentio/encoding/json"

	"strobe/internal/testenv"
)

func TestDigestsAreParsedAsTheStandardLibraryWould(t *testing.T) {
	testenv.CheckDecoder(t, func() any { return new(Digest) }, fastjson.Unmarshal)
}
