package supervisor

import (
	"bytes"
	"io"

	"github.com/sirupsen/logrus"
)

// ExplainExit picks the lines that explain an exit from the output of a program that ran without a keeper.
func ExplainExit(output []byte, secrets []string) string {
	silent := logrus.New()
	silent.Out = io.Discard
	return logOutput(bytes.NewReader(output), logrus.NewEntry(silent), newRedactor(secrets))
}

// Redact removes secrets from a program's words.
func Redact(text string, secrets []string) string { return newRedactor(secrets).Replace(text) }
