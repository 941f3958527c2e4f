package endpoint

import (
	"regexp"
	"strings"
	"sync"
)

// complaints keeps the start of an endpoint's output. A library says what is wrong before any backtrace follows.
type complaints struct {
	secrets []string

	mu   sync.Mutex
	text []byte
}

const maxComplaints = 16 << 10

func (c *complaints) Write(output []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text = append(c.text, output[:min(len(output), maxComplaints-len(c.text))]...)
	return len(output), nil
}

var (
	// logPrefix is UCX's time and process, which would make equal failures look different.
	logPrefix = regexp.MustCompile(`^(\[[^\]]*\]\s*)+`)
	// gravity has the words of a fatal line, then those of an error.
	gravity = []*regexp.Regexp{
		regexp.MustCompile(`(?i)assertion|fatal|panic|^SIG[A-Z]+:|corrupt|invalid pointer`),
		regexp.MustCompile(`(?i)error`),
	}
)

func (c *complaints) redact(text string) string {
	for _, secret := range c.secrets {
		text = strings.ReplaceAll(text, secret, "[redacted]")
	}
	return text
}

// reason is the line that best says what went wrong, or nothing.
func (c *complaints) reason() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, words := range gravity {
		for line := range strings.Lines(c.redact(string(c.text))) {
			if words.MatchString(line) {
				return strings.Join(strings.Fields(logPrefix.ReplaceAllString(line, "")), " ")
			}
		}
	}
	return ""
}
