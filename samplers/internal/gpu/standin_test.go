package gpu

import (
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"strobe/internal/testenv"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

// standInScript plays nvidia-smi. It has a directory for each GPU, and in it a
// file for each field that it knows.
const standInScript = `#!/bin/sh
cd "${0%/*}"
echo "$*" >>calls
if [ -e refusal ]; then cat refusal; exit 9; fi
for arg; do
	case $arg in
	--query-gpu=*) fields=$(echo "${arg#*=}" | tr , ' ') ;;
	--loop-ms=*) loop=1 ;;
	esac
done
while :; do
	for gpu in gpu*; do
		line=
		for field in $fields; do
			if [ ! -e "$gpu/$field" ]; then echo "Field \"$field\" is not a valid field to query."; echo; exit 2; fi
			read -r value <"$gpu/$field"
			line="$line${line:+, }$value"
		done
		echo "$line"
	done
	[ "$loop" ] || exit 0
	[ -e hang ] && exec sleep 1000
	sleep 0.02
done
`

// standIn is a root that holds the script, with a clock that the test moves.
type standIn struct {
	t       *testing.T
	env     source.Env
	elapsed atomic.Int64
}

func newStandIn(t *testing.T) *standIn {
	root := sourcetest.Tree(t, map[string]string{"nvidia-smi": standInScript, "calls": ""})
	// Under root, the script runs as nobody.
	for path, mode := range map[string]os.FileMode{"..": 0o755, ".": 0o755, "nvidia-smi": 0o755, "calls": 0o666} {
		testenv.Check(t, os.Chmod(filepath.Join(root, path), mode))
	}
	options := &nvidiaOptions{Command: []string{filepath.Join(root, "nvidia-smi")}}
	return &standIn{t: t, env: source.Env{Root: root, Interval: time.Second, Options: options}}
}

func (s *standIn) write(name, content string) {
	sourcetest.Write(s.t, s.env.Root, map[string]string{name: content + "\n"})
}

// addGPU gives "[N/A]" for every field but those given.
func (s *standIn) addGPU(dir string, fields map[string]string) {
	for _, f := range fullQuery() {
		s.write(dir+"/"+f.names[0], "[N/A]")
	}
	for name, value := range fields {
		s.write(dir+"/"+name, value)
	}
}

func (s *standIn) remove(name string) { testenv.Check(s.t, os.RemoveAll(s.env.Path(name))) }

func (s *standIn) calls() []string {
	data, err := os.ReadFile(s.env.Path("calls"))
	testenv.Check(s.t, err)
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
}

func (s *standIn) advance(by time.Duration) { s.elapsed.Add(int64(by)) }

// sampler returns one that is not yet open, and goes by the test's clock.
func (s *standIn) sampler() *nvidiaSampler {
	s.env.Schema = nvidiaGPU().Schema()
	sampler := newNvidiaSampler(s.env, func() time.Time { return time.Unix(1e9, s.elapsed.Load()) })
	s.t.Cleanup(func() {
		sampler.Close()
		if sampler.child != nil {
			<-sampler.child.done
		}
	})
	return sampler
}

// await polls until done. The deadline only keeps a failure from hanging.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
