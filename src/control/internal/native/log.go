package native

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

// keptMessages is enough for a cause and the errors that follow from it.
const keptMessages = 4

// Log keeps a library's latest warnings. They hold the cause of a failure, where its error code says only
// "Input/output error". The library's own threads may add to it.
type Log struct {
	mu       sync.Mutex
	messages []string
}

// Add records a message.
func (l *Log) Add(message string) {
	message = strings.Join(strings.Fields(message), " ")
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.messages, message) {
		l.messages = append(l.messages[max(0, len(l.messages)-keptMessages+1):], message)
	}
}

// Explain adds the messages since the last call to err. After a success it forgets them and returns nil.
func (l *Log) Explain(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	messages := l.messages
	l.messages = nil
	if err == nil || len(messages) == 0 {
		return err
	}
	return fmt.Errorf("%w (%s)", err, strings.Join(messages, "; "))
}
