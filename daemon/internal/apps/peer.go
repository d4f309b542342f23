package apps

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// belongsToAnother reports whether the process that now has the peer's ID is
// known to be another user's.
func belongsToAnother(peer *unix.Ucred) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", peer.Pid)) // with no process, there is no cgroup to mistake
	for line := range strings.Lines(string(status)) {
		if uids, ok := strings.CutPrefix(line, "Uid:"); ok {
			return !slices.Contains(strings.Fields(uids), strconv.FormatUint(uint64(peer.Uid), 10))
		}
	}
	return false
}
