package tier

import (
	"context"
	"log/slog"
	"strings"
)

// maxDetailBytes bounds a line, parts of which a stranger may have chosen.
const maxDetailBytes = 300

// logBridge takes memberlist's lines. It gives them a few constant messages, since
// the log limits how often each message appears.
type logBridge struct{ log *slog.Logger }

func (b logBridge) Write(line []byte) (int, error) {
	tag, detail, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
	detail = strings.TrimPrefix(detail, "memberlist: ")
	level, message := classify(tag, detail)
	b.log.Log(context.Background(), level, message, "detail", detail[:min(len(detail), maxDetailBytes)])
	return len(line), nil
}

func classify(tag, detail string) (slog.Level, string) {
	has := func(text string) bool { return strings.Contains(detail, text) }
	switch {
	case tag == "[DEBUG]" || tag == "[INFO]":
		return slog.LevelDebug, "gossip"
	case has("unacceptable label"):
		return slog.LevelWarn, "ignored gossip from another tier"
	case has("ecrypt") || has("is encrypted") || has("not encrypted"):
		return slog.LevelWarn, "ignored gossip that has a different key"
	case has("UDP probes failed"):
		return slog.LevelWarn, "a member answered by TCP but not by UDP; if this goes on, open the gossip port for both"
	case has("Refuting") || has("ping for unexpected node") || has("fallback TCP ping") || has("Push/Pull with"):
		// These come with any restart or death, which membership logs already.
		return slog.LevelDebug, "gossip"
	default:
		return slog.LevelWarn, "gossip had a fault"
	}
}
