// Package logging sends a server's log to stderr and to its files. No reader of either can block or end the server.
package logging

import (
	"io"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// Logs are the outputs of one server.
type Logs struct {
	log     *logrus.Logger
	stderr  *queue
	hangups chan os.Signal
	ownPath string // control_log_file

	mu    sync.Mutex
	files map[string]*file // by path, since several keys may name one
}

// Start takes over the logger's output, and reopens the files at each SIGHUP.
func Start(log *logrus.Logger) *Logs {
	l := &Logs{log: log, hangups: make(chan os.Signal, 1), files: map[string]*file{}}
	l.stderr = newQueue(log.Out, l.lossNotice)
	log.SetOutput(l.stderr)
	// Go ends a program that writes to a closed stderr, unless it handles SIGPIPE.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signal.Notify(l.hangups, syscall.SIGHUP)
	go func() {
		for range l.hangups {
			l.reopen()
		}
	}()
	return l
}

// Configure applies the config's log keys.
func (l *Logs) Configure(cfg *config.Server) error {
	if !l.log.IsLevelEnabled(logrus.DebugLevel) { // -b wins
		l.log.SetLevel(cfg.LogLevel)
	}
	if cfg.LogJSON {
		l.log.SetFormatter(&logrus.JSONFormatter{})
	}
	if cfg.LogFile == "" {
		return nil
	}
	l.ownPath = filepath.Clean(cfg.LogFile)
	f, err := l.open(cfg.LogFile, "control_log_file")
	if err == nil {
		l.log.SetOutput(io.MultiWriter(l.stderr, f.queue))
	}
	return err
}

// ForEngine gives an engine's log. Its log_file, if it has one, gets every entry,
// and the server's log gets those that control_log_mask lets through.
func (l *Logs) ForEngine(index int, logFile string) (*logrus.Entry, error) {
	if logFile == "" || filepath.Clean(logFile) == l.ownPath {
		return l.log.WithField("engine", index), nil
	}
	f, err := l.open(logFile, "log_file")
	if err != nil {
		return nil, err
	}
	own := &logrus.Logger{Out: f.queue, Formatter: l.log.Formatter, Level: logrus.DebugLevel, Hooks: logrus.LevelHooks{}}
	own.AddHook(forwarder{l.log})
	return own.WithField("engine", index), nil
}

// forwarder repeats each entry in another log.
type forwarder struct{ to *logrus.Logger }

func (forwarder) Levels() []logrus.Level { return logrus.AllLevels }

func (f forwarder) Fire(entry *logrus.Entry) error {
	f.to.WithFields(entry.Data).WithTime(entry.Time).Log(entry.Level, entry.Message)
	return nil
}

func (l *Logs) open(path, key string) (*file, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f := l.files[path]; f != nil {
		return f, nil
	}
	f := &file{configured: path, key: key}
	if err := f.open(); err != nil {
		return nil, err
	}
	f.queue = newQueue(f, l.lossNotice)
	l.files[path] = f
	return f, nil
}

func (l *Logs) openFiles() map[string]*file {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.files)
}

func (l *Logs) reopen() {
	for _, f := range l.openFiles() {
		if err := f.open(); err != nil {
			l.log.WithError(err).Error("cannot reopen a log file, so the old one stays in use")
		}
	}
	l.log.Info("reopened the log files on SIGHUP")
}

// lossNotice is the entry that stands in for those that an output has missed.
func (l *Logs) lossNotice(lost int) []byte {
	entry := l.log.WithField("entries", lost)
	entry.Time, entry.Level = time.Now(), logrus.WarnLevel
	entry.Message = "log entries were dropped here, because this output was not taking them"
	notice, _ := l.log.Formatter.Format(entry) // it holds nothing that could fail
	return notice
}

// Close writes out what is queued, as far as the outputs take it. SIGHUP stays harmless.
func (l *Logs) Close() {
	l.stderr.flush()
	for _, f := range l.openFiles() {
		f.queue.flush()
	}
}

// Findings logs each finding at the level of its severity.
func Findings(log *logrus.Logger, findings finding.List) {
	levels := map[finding.Severity]logrus.Level{
		finding.Error: logrus.ErrorLevel, finding.Warning: logrus.WarnLevel, finding.Info: logrus.InfoLevel,
	}
	for _, f := range findings {
		fields := logrus.Fields{"code": f.Code, "fix": f.Fix, "at": f.Position.String()}
		maps.DeleteFunc(fields, func(_ string, value any) bool { return value == "" })
		log.WithFields(fields).Log(levels[f.Severity], f.Message)
	}
}
