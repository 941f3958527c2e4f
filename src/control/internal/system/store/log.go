package store

import (
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/sirupsen/logrus"
)

// raftLogger sends raft's log to the debug level. It repeats each failed call every
// second, while what an administrator needs is reported once, by those who use the store.
func raftLogger(log *logrus.Entry) hclog.Logger {
	if !log.Logger.IsLevelEnabled(logrus.DebugLevel) {
		return hclog.NewNullLogger()
	}
	options := hclog.LoggerOptions{Name: "raft", Level: hclog.Info, DisableTime: true, Output: debugWriter{log}}
	return hclog.New(&options)
}

type debugWriter struct{ log *logrus.Entry }

func (w debugWriter) Write(line []byte) (int, error) {
	w.log.Debug(strings.TrimSpace(string(line)))
	return len(line), nil
}
