package state

import (
	"encoding/json"
	"fmt"
	"time"
)

// Kind says what a command does.
type Kind string

// The kinds of command.
const (
	KindIdentify     Kind = "identify"     // the system gets its id
	KindReport       Kind = "report"       // a server's state
	KindUnresponsive Kind = "unresponsive" // servers have stopped answering
	KindStart        Kind = "start"
	KindStop         Kind = "stop"
	KindExclude      Kind = "exclude"
	KindClearExclude Kind = "clear-exclude"
	KindRemove       Kind = "remove"
)

// Command is one change of the record, and one entry of raft's log.
type Command struct {
	Kind     Kind      `json:"kind"`
	Time     time.Time `json:"time"`
	SystemID string    `json:"system_id,omitempty"` // of KindIdentify
	Report   *Report   `json:"report,omitempty"`    // of KindReport
	Servers  []string  `json:"servers,omitempty"`   // of KindUnresponsive, by id
	Ranks    []Rank    `json:"ranks,omitempty"`     // of an administrator's command
	Force    bool      `json:"force,omitempty"`     // of KindStop: without a grace period
}

// format1Lists are the fields of a command of format 1, which had no kind. At most one of them is set.
type format1Lists struct {
	Silent  []string `json:"silent"`
	Start   []Rank   `json:"start"`
	Stop    []Rank   `json:"stop"`
	Exclude []Rank   `json:"exclude"`
	Clear   []Rank   `json:"clear"`
}

// DecodeCommand reads a log entry of any format.
func DecodeCommand(data []byte) (Command, error) {
	var entry struct {
		Command
		format1Lists
	}
	if err := json.Unmarshal(data, &entry); err != nil {
		return Command{}, err
	}
	c := entry.Command
	switch {
	case c.Kind != "":
	case c.Report != nil:
		c.Kind = KindReport
	case entry.Silent != nil:
		c.Kind, c.Servers = KindUnresponsive, entry.Silent
	case entry.Stop != nil:
		c.Kind, c.Ranks = KindStop, entry.Stop
	case entry.Exclude != nil:
		c.Kind, c.Ranks = KindExclude, entry.Exclude
	case entry.Clear != nil:
		c.Kind, c.Ranks = KindClearExclude, entry.Clear
	default: // also a command that named no rank
		c.Kind, c.Ranks = KindStart, entry.Start
	}
	if c.Kind == KindReport && c.Report == nil {
		return Command{}, fmt.Errorf("a command of kind %s has no report", c.Kind)
	}
	return c, nil
}
