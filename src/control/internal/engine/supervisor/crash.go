package supervisor

import (
	"regexp"
	"strings"

	"github.com/sirupsen/logrus"
)

const (
	// An exit's reason quotes this many lines, and this many characters of each.
	quotedLines, quotedRunes = 3, 300
	// shownFrames of a stack trace are logged at info level, and the rest at debug level.
	shownFrames = 8
	// A program that writes survivalLines ordinary lines after what looked like a crash has survived it.
	survivalLines = 10
)

// What Go, UCX, DAOS, glibc, C++ and Rust write when a program crashes.
var (
	// A cause says what went wrong.
	causeLine = regexp.MustCompile(`^panic: |^fatal error: |^\[signal SIG|Assertion .* failed|\] .* Fatal: |` +
		`^terminate called |^thread .* panicked at `)
	// The signal comes first, unless the program has aborted itself after saying why.
	signalLine = regexp.MustCompile(`^SIG[A-Z]+: |Caught signal \d+|received signal \d+ (\(.*\) )?\*\*\*`)
	abortLine  = regexp.MustCompile(`SIGABRT|signal 6\b`)
	// A trace may also come with neither.
	traceStart = regexp.MustCompile(`(?i)^goroutine \d+ .*\]:$|^\W*(stack )?(backtrace|trace)\b.*[:=]$`)
	// These are only looked for once a crash has begun.
	frameLine = regexp.MustCompile(`0x[0-9a-fA-F]+|^ |^#\d|^=+$|^goroutine |^created by |^runtime stack:|` +
		`^signal arrived |^[^ ]+\(.*\)$|^-----$`)
	registerLine = regexp.MustCompile(
		`(?i)^ *(r[a-ds][xip]|rip|r\d+|[re]flags|[c-gs]s|x\d+|lr|sp|pc|fault):? +0x[0-9a-f]+\b`)
)

// outputHistory tells a crash dump from a program's ordinary output, and remembers what explains an exit.
type outputHistory struct {
	last     []string // ordinary lines
	crashing bool
	crash    []string // the lines that name the crash
	frames   int      // seen in this crash
	ordinary int      // lines since the last sign of it
}

// add takes the next line, and returns the level to log it at.
func (h *outputHistory) add(line string) logrus.Level {
	isSignal := signalLine.MatchString(line)
	switch {
	case isSignal || causeLine.MatchString(line):
		if h.ordinary > quotedLines {
			*h = outputHistory{last: h.last} // an earlier crash was survived, and this is a new one
		}
		if len(h.crash) == 0 && len(h.last) > 0 && isSignal && abortLine.MatchString(line) {
			h.crash = append(h.crash, h.last[len(h.last)-1])
		}
		if len(h.crash) < quotedLines {
			h.crash = append(h.crash, shorten(line))
		}
		h.crashing, h.ordinary = true, 0
	case registerLine.MatchString(line):
		h.crashing, h.ordinary = true, 0
		return logrus.DebugLevel
	case traceStart.MatchString(line) || h.crashing && frameLine.MatchString(line):
		h.crashing, h.ordinary = true, 0
		h.frames++
		if h.frames > shownFrames {
			return logrus.DebugLevel
		}
	default:
		h.last = append(h.last[max(0, len(h.last)-quotedLines+1):], shorten(line))
		h.ordinary++
		if h.ordinary >= survivalLines {
			*h = outputHistory{last: h.last}
		}
	}
	return logrus.InfoLevel
}

func (h *outputHistory) summary() string {
	switch {
	case len(h.crash) > 0:
		return "crash: " + strings.Join(h.crash, " | ")
	case len(h.last) > 0:
		return "last output: " + strings.Join(h.last, " | ")
	}
	return ""
}

func shorten(line string) string {
	if runes := []rune(line); len(runes) > quotedRunes {
		return string(runes[:quotedRunes]) + "..."
	}
	return line
}
