package supervisor

import (
	"bufio"
	"io"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

const maxLineBytes = 4096

// logOutput logs each line of output until it ends, and returns the lines that best explain an exit.
func logOutput(output io.Reader, log *logrus.Entry, secrets redactor) string {
	reader := bufio.NewReaderSize(output, maxLineBytes)
	var history outputHistory
	for {
		raw, cut, err := reader.ReadLine()
		if err != nil {
			return history.summary()
		}
		line := secrets.Replace(string(raw))
		if cut {
			line = secrets.replaceInCut(string(raw)) + "..."
		}
		line = text.Printable(strings.ReplaceAll(line, "\t", " "))
		if strings.TrimSpace(line) != "" {
			log.Log(history.add(line), line)
		}
		for cut {
			_, cut, _ = reader.ReadLine()
		}
	}
}
