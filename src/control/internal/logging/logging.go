package server

import (
	"io"
	"maps"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// openLog applies the config's log keys. The file stays open for the life of the process.
func (s *server) openLog() error {
	if !s.log.IsLevelEnabled(logrus.DebugLevel) { // -b wins
		s.log.SetLevel(s.cfg.LogLevel)
	}
	if s.cfg.LogJSON {
		s.log.SetFormatter(&logrus.JSONFormatter{})
	}
	if s.cfg.LogFile == "" {
		return nil
	}
	file, err := openLogFile(s.cfg.LogFile, "control_log_file")
	if err == nil {
		s.log.SetOutput(io.MultiWriter(s.log.Out, file))
	}
	return err
}

// engineLog also writes to the engine's own file, if it has a log_file.
func (s *server) engineLog(index int, path string) (*logrus.Entry, error) {
	log := s.log
	if path != "" {
		file, err := openLogFile(path, "log_file")
		if err != nil {
			return nil, err
		}
		log = &logrus.Logger{Out: io.MultiWriter(s.log.Out, file), Formatter: s.log.Formatter, Level: max(s.log.Level, logrus.InfoLevel)}
	}
	return log.WithField("engine", index), nil
}

func (s *server) logFindings(findings finding.List) {
	levels := map[finding.Severity]logrus.Level{finding.Error: logrus.ErrorLevel, finding.Warning: logrus.WarnLevel, finding.Info: logrus.InfoLevel}
	for _, f := range findings {
		fields := logrus.Fields{"code": f.Code, "fix": f.Fix, "at": f.Position.String()}
		maps.DeleteFunc(fields, func(_ string, value any) bool { return value == "" })
		s.log.WithFields(fields).Log(levels[f.Severity], f.Message)
	}
}
