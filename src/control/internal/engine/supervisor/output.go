package supervisor

import (
	"bufio"
	"io"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

const (
	maxLineBytes = 4096
	// A failure's reason quotes this many of the last lines, and this many characters of each.
	quotedLines, quotedRunes = 3, 300
)

// logOutput logs each line of output until it ends, and returns the last few.
func logOutput(output io.Reader, log *logrus.Entry, secret string) (last []string) {
	reader := bufio.NewReaderSize(output, maxLineBytes)
	for {
		raw, cut, err := reader.ReadLine()
		if err != nil {
			return last
		}
		line := string(raw)
		if secret != "" {
			line = strings.ReplaceAll(line, secret, "[redacted]")
		}
		if cut {
			line = line[:max(0, len(line)-len(secret))] + "..." // the cut may have split the secret
		}
		if line = text.Printable(strings.ReplaceAll(line, "\t", " ")); strings.TrimSpace(line) != "" {
			log.Info(line)
			last = append(last[max(0, len(last)-quotedLines+1):], shorten(line))
		}
		for cut {
			_, cut, _ = reader.ReadLine()
		}
	}
}

func shorten(line string) string {
	if runes := []rune(line); len(runes) > quotedRunes {
		return string(runes[:quotedRunes]) + "..."
	}
	return line
}
